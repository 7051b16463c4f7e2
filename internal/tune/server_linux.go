package tune

import "syscall"

// dieWithParent frees the GPU even if tune is killed.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGTERM }
