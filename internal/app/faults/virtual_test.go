package faults

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/draftgate/draftgate/internal/sim/server"
)

// inVirtualTime runs a test whose outcome depends on how long replies take. The clock
// moves only while everything waits, so a busy machine changes nothing. Waiting on a
// socket doesn't count, which is why the test gets a network in memory.
func inVirtualTime(t *testing.T, test func(*testing.T, *memoryNetwork)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, &memoryNetwork{}) })
}

// A memoryNetwork is an app.Network without sockets.
type memoryNetwork struct {
	mu        sync.Mutex
	listeners []*pipeListener
}

// Listen takes the next free port, whatever address is asked for.
func (n *memoryNetwork) Listen(context.Context, string, string) (net.Listener, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	addr := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), uint16(len(n.listeners)+1))
	l := &pipeListener{addr: net.TCPAddrFromAddrPort(addr), calls: make(chan net.Conn)}
	l.open, l.close = context.WithCancel(context.Background())
	n.listeners = append(n.listeners, l)
	return l, nil
}

func (n *memoryNetwork) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	n.mu.Lock()
	listeners := n.listeners
	n.mu.Unlock()
	for _, l := range listeners {
		if l.addr.String() == address {
			return l.dial(ctx)
		}
	}
	return nil, syscall.ECONNREFUSED
}

// simulate runs a simulated llama-server until the test ends, and returns its URL.
func (n *memoryNetwork) simulate(t *testing.T, options server.Options) (*server.Server, string) {
	t.Helper()
	sim, err := server.New(options)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := n.Listen(t.Context(), "tcp", "")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = sim.Serve(t.Context(), listener) }() // Its clients would notice a failure.
	return sim, "http://" + listener.Addr().String()
}

// A pipeListener's connections are net.Pipes. (gRPC's bufconn won't do: a deadline that
// was lifted can still fire there, and net/http then drops a healthy connection.)
type pipeListener struct {
	addr  net.Addr
	calls chan net.Conn
	open  context.Context
	close context.CancelFunc
}

func (l *pipeListener) dial(ctx context.Context) (net.Conn, error) {
	caller, callee := net.Pipe()
	select {
	case l.calls <- callee:
		return caller, nil
	case <-l.open.Done():
		return nil, syscall.ECONNREFUSED
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.calls:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.close()
	return nil
}

func (l *pipeListener) Addr() net.Addr { return l.addr }
