# /etc/draftgate/draftgate.yaml, for draftgate.service. Both ports are on loopback.
version: 1

state:
  file: ${STATE_DIRECTORY:-/var/lib/draftgate}/state.json

history:
  dir: ${STATE_DIRECTORY:-/var/lib/draftgate}/history

models:
  - name: default
    aliases: ["*"]
    pools:
      - {role: speed, backends: ["http://127.0.0.1:8080"]}
      - {role: acceptance, backends: ["http://127.0.0.1:8081"]}
