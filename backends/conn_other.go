//go:build !unix

package backends

import "net"

// quiet can't tell without waiting here. A socket that the server has closed
// fails when it is used, and the request is repeated on a new one.
func quiet(net.Conn) bool { return true }
