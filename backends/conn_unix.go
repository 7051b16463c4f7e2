//go:build unix

package backends

import (
	"errors"
	"net"
	"syscall"
)

// quiet reports whether an idle socket is still open, with nothing to read. It
// may take a byte from one that isn't.
func quiet(socket net.Conn) bool {
	sc, ok := socket.(syscall.Conn)
	if !ok {
		return true
	}
	raw, err := sc.SyscallConn()
	if err != nil {
		return false
	}
	var readErr error
	err = raw.Read(func(fd uintptr) bool {
		_, readErr = syscall.Read(int(fd), make([]byte, 1))
		return true
	})
	return err == nil && errors.Is(readErr, syscall.EAGAIN)
}
