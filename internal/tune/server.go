package tune

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/draftgate/draftgate/internal/textfile"
)

const (
	startLimit = time.Minute      // a router loads no model before it answers
	stopLimit  = 20 * time.Second // llama-server gives its own child ten seconds
)

// A process is a llama-server in router mode that tune started.
type process struct {
	url    string
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// findProgram returns the path of llama-server.
func findProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%w; install llama.cpp, give the program's path with --llama-server, or a running server with --server", err)
	}
	return filepath.Abs(path) // it will run in another folder
}

// launch starts a server on a loopback port. It runs in dir, which a catalogue's
// paths are relative to.
func launch(program, dir, presets, log string) (*process, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	addr := listener.Addr().String()
	listener.Close()
	output, err := os.Create(log)
	if err != nil {
		return nil, err
	}
	defer output.Close()

	host, port, _ := net.SplitHostPort(addr)
	cmd := exec.Command(program, "--host", host, "--port", port, "--models-preset", presets, "--models-max", "1", "--metrics")
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, output, output
	isolate(cmd)
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting llama-server: %w", err)
	}
	p := &process{url: "http://" + addr, cmd: cmd, log: log, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // the outcome is in cmd.ProcessState
		close(p.exited)
	}()
	return p, nil
}

// await waits until check succeeds.
func (p *process) await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return fmt.Errorf("llama-server ended while starting (%v); it needs router mode and --spec-type, as in build b9180 or later", p.cmd.ProcessState)
		case <-ctx.Done():
			return fmt.Errorf("waiting for llama-server to start: %w", err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// stop ends the server, and the children that hold its models.
func (p *process) stop() {
	askToStop(p.cmd.Process)
	select {
	case <-p.exited:
	case <-time.After(stopLimit):
	}
	killTree(p.cmd.Process)
	<-p.exited
}

// explain adds the end of the server's log to an error.
func (p *process) explain(err error) error {
	text, _ := os.ReadFile(p.log) // without it, the error stands alone
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	for i, line := range lines {
		lines[i] = "  " + textfile.Printable(strings.TrimSpace(line))
	}
	return fmt.Errorf("%w\n%s ends:\n%s", err, p.log, strings.Join(lines[max(0, len(lines)-8):], "\n"))
}
