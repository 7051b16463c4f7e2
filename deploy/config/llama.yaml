# yaml-language-server: $schema=../../docs/config.schema.json
# The config of both replicas with deploy/llama/compose.yml. Save it, and they reload.
version: 1

listen: 0.0.0.0:8400 # Compose publishes the ports on loopback only
admin:
  listen: 0.0.0.0:8401
  token_file: /var/lib/draftgate/admin-token

state:
  redis: redis://redis:6379/0

history:
  dir: /var/log/draftgate # a volume that both replicas write to

catalog: profiles.yaml

models:
  - name: agents-a1
    aliases: ["*"]
    pools:
      - profile: speed
        backends:
          - {url: "http://speed:8080", device: "gpu${SPEED_GPU:-0}"}
      - profile: acceptance
        backends:
          - {url: "http://acceptance:8080", device: "gpu${ACCEPTANCE_GPU:-0}"}
      - profile: baseline
        backends:
          - {url: "http://baseline:8080", device: "gpu${BASELINE_GPU:-0}"}
