//go:build unix

package fdlimit

import (
	"math"
	"syscall"
)

// Get returns the limit, or zero if there is none. Go has already raised the
// soft limit to the hard one.
func Get() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil || limit.Cur > math.MaxInt32 {
		return 0
	}
	return int(limit.Cur)
}
