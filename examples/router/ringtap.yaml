# Drives the tap inside router.p4. The router's own controller owns its routes.
collectors:
  - {name: rack1, address: 127.0.0.1:7470}
switches:
  - name: router1
    address: 127.0.0.1:9559
    target: bmv2
    pipeline: build # loaded only into an empty switch
    # role: ringtap  # beside the router's controller, on a server that has P4Runtime roles
    telemetry: {collector: rack1, port: 3, mac: "02:00:00:00:00:01", ip: 192.0.2.1}
