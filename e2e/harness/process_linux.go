package harness

import (
	"os/exec"
	"syscall"
)

// dieWithParent covers a test run that panics or times out, which skips cleanups.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
