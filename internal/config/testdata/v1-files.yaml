# Format 1, with the keys that v1.yaml lacks. Every later draftgate must read this file as it stands.
version: 1
admin: {token_file: token}
priors: {file: b.json, model: simulated}
models:
  - name: m
    pools:
      - {name: p, priors: {target: fast}, backends: [gpu0:8080]}
autopilot: {allow: [weights, reasoning, context]}
timeouts: {unready: 9s}
limits: {waiting: 2GiB}
state:
  redis:
    addrs: [a:26379, b:26379]
    username: u
    password: p
    db: 3
    prefix: "x:"
    master_name: main
    sentinel_username: su
    sentinel_password: sp
    cluster: false
    tls: {server_name: cache}
