# Each key is a flag of `ringtap-collector serve`. See how they are understood with
#   ringtap-collector serve --config /etc/ringtap/collector.yaml --check
listen: 127.0.0.1:7470
metrics_listen: 127.0.0.1:7471

# The interface that the switches' frames come in on. Without one, they come to UDP on loopback.
# interface: eth2

ring: 64MiB
store: /var/lib/ringtap
store_max_size: 10GiB
