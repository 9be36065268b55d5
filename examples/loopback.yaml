# A soft switch and a collector on this host, with no privileges:
#   collector serve
#   softswitch --generate
#   controller run --config examples/loopback.yaml
collectors:
  - name: local
    address: 127.0.0.1:7470
switches:
  - name: soft1
    address: 127.0.0.1:9559
    target: soft
    telemetry:
      collector: local
      port: 3
      mac: "02:00:00:00:00:01"
      ip: 127.0.0.1
    forward:
      - {from: 1, to: 2}
      - {from: 2, to: 1}
