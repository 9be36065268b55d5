// Ingress: marks the packets to record, and catches the collectors' replies.

control RingtapIngress(inout ringtap_metadata_t meta, inout standard_metadata_t std) {
    bit<1> has_ports = 0;
    bit<16> sport = 0;
    bit<16> dport = 0;
    bit<8> bucket;

    RINGTAP_MATCHED counter(1, CounterType.packets) matched;
    RINGTAP_RULE_HITS direct_counter(CounterType.packets) rule_hits;

    // The registers are in egress, so a sequence NAK goes there too.
    RINGTAP_REWIND action rewind(bit<8> cell) {
        meta.cell = (bit<32>)cell;
        meta.rewind = (bit<1>)(meta.opcode == RINGTAP_OPCODE_ACK && meta.syndrome == RINGTAP_SYNDROME_SEQUENCE);
    }
    RINGTAP_SWALLOW action swallow() {}
    RINGTAP_REPLIES table replies {
        key = {
            std.ingress_port: exact @name("in_port");
            meta.src: exact @name("src") RINGTAP_IPV6;
            meta.dst: exact @name("dst") RINGTAP_IPV6;
            meta.qp: ternary @name("qp");
        }
        actions = { rewind; swallow; @defaultonly NoAction; }
        const default_action = NoAction;
        size = RINGTAP_REPLIES_SIZE;
    }

    RINGTAP_WATCH action watch() { meta.watched = 1; }
    RINGTAP_IGNORE action ignore() {}
    RINGTAP_WATCHLIST table watchlist {
        key = {
            meta.ip_version: ternary @name("ip_version");
            meta.src: ternary @name("src") RINGTAP_IPV6;
            meta.dst: ternary @name("dst") RINGTAP_IPV6;
            meta.proto: ternary @name("proto");
            has_ports: ternary @name("has_ports");
            sport: range @name("sport");
            dport: range @name("dport");
            meta.tci[11:0]: ternary @name("vlan");
            std.ingress_port: ternary @name("in_port");
        }
        actions = { watch; ignore; }
        const default_action = ignore;
        counters = rule_hits;
        size = RINGTAP_WATCHLIST_SIZE;
    }

    // A lane leads to one collector, through a clone session and a stream.
    RINGTAP_USE_LANE action use_lane(bit<8> lane, bit<10> session) {
        meta.lane = lane;
        meta.session = (bit<32>)session;
    }
    RINGTAP_LANES table lanes {
        key = { bucket: range @name("bucket"); }
        actions = { use_lane; @defaultonly NoAction; }
        const default_action = NoAction;
        size = RINGTAP_LANES_SIZE;
    }

    RINGTAP_TAP_ONLY action tap_only() { meta.tap_only = 1; }
    RINGTAP_TAP_PORTS table tap_ports {
        key = { std.ingress_port: exact @name("in_port"); }
        actions = { tap_only; @defaultonly NoAction; }
        const default_action = NoAction;
        size = RINGTAP_PORTS_SIZE;
    }

    // For a packet that egress must see and will then drop.
    action visit_egress() {
        std.mcast_grp = 0;
        std.egress_spec = std.ingress_port;
    }

    apply {
        if (meta.is_roce == 1) {
            if (replies.apply().hit) {
                mark_to_drop(std);
                if (meta.rewind == 1) { visit_egress(); }
                return;
            }
        }
        if (meta.ip_version != 0) {
            // Bytes past the IP packet's end are Ethernet padding, not header.
            if (meta.ip_length != 0 && meta.transport_offset + meta.transport_size > meta.ip_length) {
                meta.has_transport = 0;
                meta.transport = 0;
            }
            if (meta.has_transport == 1 && (meta.proto == RINGTAP_PROTO_TCP || meta.proto == RINGTAP_PROTO_UDP)) {
                has_ports = 1;
                sport = meta.transport[447:432];
                dport = meta.transport[431:416];
            }
            watchlist.apply();
        }
        if (meta.watched == 1) {
            matched.count(0);
            meta.frame_length = std.packet_length;
            // XOR gives both directions of a flow one bucket.
            hash(bucket, HashAlgorithm.crc32, 8w0, { meta.src ^ meta.dst, sport ^ dport }, 9w256);
            lanes.apply();
        }
        if (tap_ports.apply().hit) {
            mark_to_drop(std);
            if (meta.watched == 1) { visit_egress(); }
        }
    }
}
