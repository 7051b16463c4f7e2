// Package fdlimit tells how many files and sockets this process may have open.
package fdlimit

// Remedy tells an operator how to raise the limit.
const Remedy = "raise the limit on open files (ulimit -n, or LimitNOFILE under systemd)"
