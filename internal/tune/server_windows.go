package tune

import (
	"os"
	"os/exec"
	"strconv"
)

func isolate(*exec.Cmd) {}

// Windows has no signal to ask with. These fail only if the process is gone already.

func askToStop(p *os.Process) {
	_ = exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(p.Pid)).Run()
}

func killTree(p *os.Process) { _ = p.Kill() }
