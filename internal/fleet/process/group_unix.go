//go:build unix

package process

import (
	"fmt"
	"io"
	"os/exec"
	"syscall"
	"time"
)

// guardScript ignores the signal that asks the rest of its group to stop, and prints
// a line once it does. When its standard input ends, it kills the group. It asks
// first, so that a client such as "docker run" can pass that on to its container.
const guardScript = `trap '' HUP INT TERM; echo; read -r line; kill -s TERM 0; sleep 1; kill -s KILL 0`

// A group is a process group that holds a child, its descendants and a guard.
// Being a group of its own, it doesn't get the terminal's Ctrl-C.
//
// The guard reads from a pipe that only this program can write to. However this
// program ends, the kernel closes the pipe, and the guard kills the group. The
// guard is a shell rather than a copy of this program, so that it survives
// "killall -9 draftgate" long enough to do that.
type group struct {
	guard *exec.Cmd // the group's leader, which holds our end of the pipe
}

// startInGroup starts the guard first, so that the child never runs unguarded.
func startInGroup(cmd *exec.Cmd) (*group, error) {
	guard, err := startGuard()
	if err != nil {
		return nil, fmt.Errorf("starting its guard process: %w", err)
	}
	g := &group{guard: guard}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.Process.Pid}
	if err := cmd.Start(); err != nil {
		g.kill()
		g.release()
		return nil, err
	}
	return g, nil
}

func startGuard() (*exec.Cmd, error) {
	guard := exec.Command("/bin/sh", "-c", guardScript)
	guard.Env = []string{}
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := guard.StdinPipe(); err != nil {
		return nil, err
	}
	ready, err := guard.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := guard.Start(); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(ready, make([]byte, 1)); err != nil {
		return nil, fmt.Errorf("it ended at once: %w", guard.Wait())
	}
	return guard, nil
}

// signal fails only if no process is left in the group.
func (g *group) signal(signal syscall.Signal) error {
	return syscall.Kill(-g.guard.Process.Pid, signal)
}

func (g *group) askToStop() { _ = g.signal(syscall.SIGTERM) }
func (g *group) kill()      { _ = g.signal(syscall.SIGKILL) }

// release waits for a killed group to empty. The wait is bounded, because a dead
// process stays in its group until its parent collects it, and some containers
// have an init process that never does.
func (g *group) release() {
	_ = g.guard.Wait() // It was killed.
	for deadline := time.Now().Add(gracePeriod); g.signal(0) == nil && time.Now().Before(deadline); {
		// Where this program is the container's init, the orphans are its own.
		_, _ = syscall.Wait4(-g.guard.Process.Pid, nil, syscall.WNOHANG, nil)
		time.Sleep(5 * time.Millisecond)
	}
}
