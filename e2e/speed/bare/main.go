// Bare is the least that a Go proxy can do: gin and httputil.ReverseProxy, with
// a transport that keeps its connections and buffers that are reused. It is what
// the gateway's costs are measured against.
//
//	bare HOST:PORT BACKEND-URL
package main

import (
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"

	"github.com/gin-gonic/gin"
)

// bufferSize is ReverseProxy's own.
const bufferSize = 32 << 10

type buffers struct{ pool sync.Pool }

func (b *buffers) Get() []byte {
	if kept, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return kept[:]
	}
	return make([]byte, bufferSize)
}

func (b *buffers) Put(p []byte) { b.pool.Put((*[bufferSize]byte)(p)) }

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: bare HOST:PORT BACKEND-URL")
	}
	backend, err := url.Parse(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	proxy := &httputil.ReverseProxy{
		Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(backend) },
		Transport:  &http.Transport{MaxIdleConnsPerHost: 4096, DisableCompression: true},
		BufferPool: &buffers{},
	}
	gin.SetMode(gin.ReleaseMode)
	engine := gin.New()
	engine.Any("/*path", func(c *gin.Context) {
		// Or a quick reply closes the request's body under the transport, which hangs up.
		_ = http.NewResponseController(c.Writer).EnableFullDuplex()
		proxy.ServeHTTP(c.Writer, c.Request)
	})
	log.Fatal(engine.Run(os.Args[1]))
}
