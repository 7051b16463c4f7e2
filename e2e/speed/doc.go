// Package speed measures what the gateway costs beside other proxies: CPU,
// latency and memory. e2e/speed/run runs it, on Linux.
package speed
