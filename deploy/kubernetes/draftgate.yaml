# yaml-language-server: $schema=../../docs/config.schema.json
# The gateway's config. `kubectl apply -k` updates its ConfigMap, and the pods reload.
version: 1

listen: 0.0.0.0:8400
admin:
  listen: 0.0.0.0:8401
  token: ${ADMIN_TOKEN}

keys:
  - {name: default, key: "${CLIENT_KEY}"}

# The pod's memory limit must be three times this, and more for open streams.
limits: {waiting: 256MiB}

state:
  redis: redis://draftgate-redis:6379/0

history: {dir: /var/log/draftgate, max_size: 1GiB}

models:
  - name: default
    aliases: ["*"]
    pools:
      # One URL for each server. A Service over several would hide their slots.
      - {role: speed, backends: ["http://llama-speed:8080"]}
      - {role: acceptance, backends: ["http://llama-acceptance:8080"]}
