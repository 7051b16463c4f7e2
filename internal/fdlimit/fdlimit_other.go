//go:build !unix

package fdlimit

// Get returns zero, as this system sets no such limit.
func Get() int { return 0 }
