package server

import (
	"context"
	"net"
	"net/http"
	"time"
)

// Serve answers requests until ctx ends. Then, like llama-server, it cuts the
// running ones off.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	srv := &http.Server{Handler: s, ReadHeaderTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = srv.Close() })()
	if err := srv.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}
