# The switches that `ringtap-controller run` drives. It reads this file again when it changes.
# As it stands, it suits `ringtap-softswitch --generate` on this host.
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
