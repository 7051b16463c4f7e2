//go:build unix && !linux

package tune

import "syscall"

func dieWithParent(*syscall.SysProcAttr) {}
