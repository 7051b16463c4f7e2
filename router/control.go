package router

// LeastConnections is the Request.Control that does what nginx's least_conn does.
const LeastConnections = "least-connections"

func (j *job) strays() bool { return false }
