package gateway

// bodyBuffer is the type of a field of exchange that nothing uses any more.
type bodyBuffer struct{}
