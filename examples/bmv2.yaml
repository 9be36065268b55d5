# The config of docs/bmv2.md.
collectors:
  - {name: rack1, address: 127.0.0.1:7470}
switches:
  - name: edge1
    address: 127.0.0.1:9559
    target: bmv2
    telemetry: {collector: rack1, port: 3, mac: "02:00:00:00:00:01", ip: 192.0.2.1, roce: v2}
    forward: [{from: 1, to: 2}, {from: 2, to: 1}]
    watch: # the first match wins
      - {port: 22, ignore: true}
      - {dst: 198.51.100.0/24, proto: tcp, dport: 8000-8999}
      - {proto: icmp}
