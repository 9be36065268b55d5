# A host probe, as docs/rdma.md shows it:
#   collector serve --rdma-listen 192.0.2.2:7473
#   softswitch --interface eth0 --rdma 192.0.2.2:7473
collectors:
  - {name: rack1, address: 127.0.0.1:7470}
switches:
  - name: web1
    address: 127.0.0.1:9559
    target: soft
    # No frame is made, so the port and the addresses only name the stream.
    telemetry: {collector: rack1, port: 3, mac: "02:00:00:00:00:01", ip: 192.0.2.1}
    watch:
      - {port: 22, ignore: true}
      - {}
