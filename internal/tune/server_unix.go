//go:build unix

package tune

import (
	"os"
	"os/exec"
	"syscall"
)

// isolate gives the server a process group, through which its children can be
// stopped even after it has crashed.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)
}

// These fail only if the processes are gone already.

func askToStop(p *os.Process) { _ = p.Signal(syscall.SIGTERM) }
func killTree(p *os.Process)  { _ = syscall.Kill(-p.Pid, syscall.SIGKILL) }
