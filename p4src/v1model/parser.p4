// Finds the IP and transport headers and copies them to the metadata. A packet
// that ends early stops the parser, and keeps what was found until then.

parser RingtapParser(packet_in pkt, out ringtap_packet_t hdr, inout ringtap_metadata_t meta) {
    bit<32> extension;      // the first word of an IPv6 extension header
    bit<32> extension_size;
    bit<160> tcp;

    #define RINGTAP_TAGS(next) \
        RINGTAP_ETHERTYPE_VLAN: next; \
        RINGTAP_ETHERTYPE_QINQ: next; \
        RINGTAP_ETHERTYPE_OLD_QINQ: next;
    #define RINGTAP_NETWORKS \
        RINGTAP_ETHERTYPE_IPV4: maybe_ipv4; \
        RINGTAP_ETHERTYPE_IPV6: maybe_ipv6; \
        RINGTAP_ETHERTYPE_MPLS: mpls; \
        RINGTAP_ETHERTYPE_MPLS_MULTICAST: mpls; \
        RINGTAP_ETHERTYPE_ROCE: grh; \
        default: accept;

    state start {
        pkt.extract(hdr.ethernet);
        transition select(hdr.ethernet.type) { RINGTAP_TAGS(outer_vlan) RINGTAP_NETWORKS }
    }
    state outer_vlan {
        pkt.extract(hdr.outer_vlan);
        meta.has_vlan = 1;
        meta.tci = hdr.outer_vlan.tci;
        transition select(hdr.outer_vlan.type) { RINGTAP_TAGS(inner_vlan) RINGTAP_NETWORKS }
    }
    state inner_vlan {
        pkt.extract(hdr.inner_vlan);
        transition select(hdr.inner_vlan.type) { RINGTAP_NETWORKS }
    }
    state mpls {
        pkt.extract(hdr.mpls.next);
        transition select(hdr.mpls.last.bottom) { 0: mpls; default: mpls_payload; }
    }
    state mpls_payload {
        transition select(pkt.lookahead<bit<4>>()) { 4: ipv4; 6: ipv6; default: accept; }
    }
    state maybe_ipv4 {
        transition select(pkt.lookahead<bit<4>>()) { 4: ipv4; default: accept; }
    }
    state maybe_ipv6 {
        transition select(pkt.lookahead<bit<4>>()) { 6: ipv6; default: accept; }
    }

    state ipv4 {
        meta.ip = pkt.lookahead<bit<160>>() ++ 160w0;
        pkt.extract(hdr.ipv4);
        meta.ip_version = 4;
        meta.ip_length = (bit<32>)hdr.ipv4.length;
        meta.proto = hdr.ipv4.proto;
        meta.src = (bit<128>)hdr.ipv4.src;
        meta.dst = (bit<128>)hdr.ipv4.dst;
        meta.transport_offset = (bit<32>)hdr.ipv4.words * 4;
        transition select(hdr.ipv4.fragment, hdr.ipv4.words) {
            (0, 5): transport;
            (0, 6 .. 15): ipv4_options;
            default: accept;
        }
    }
    state ipv4_options {
        pkt.extract(hdr.ipv4_options, (meta.transport_offset - RINGTAP_IPV4_SIZE) * 8);
        transition transport;
    }

    state ipv6 {
        meta.ip = pkt.lookahead<bit<320>>();
        pkt.extract(hdr.ipv6);
        meta.ip_version = 6;
        meta.ip_length = hdr.ipv6.length == 0 ? 32w0 : (bit<32>)hdr.ipv6.length + RINGTAP_IPV6_SIZE;
        meta.proto = hdr.ipv6.next_header;
        meta.src = hdr.ipv6.src;
        meta.dst = hdr.ipv6.dst;
        meta.transport_offset = RINGTAP_IPV6_SIZE;
        transition ipv6_next;
    }
    state ipv6_next {
        transition select(meta.proto) {
            RINGTAP_PROTO_HOP_BY_HOP: ipv6_options;
            RINGTAP_PROTO_ROUTING: ipv6_options;
            RINGTAP_PROTO_DESTINATION: ipv6_options;
            RINGTAP_PROTO_AUTHENTICATION: ipv6_authentication;
            RINGTAP_PROTO_FRAGMENT: ipv6_fragment;
            default: transport;
        }
    }
    #define RINGTAP_STEP_OVER(size) \
        extension = pkt.lookahead<bit<32>>(); \
        extension_size = size; \
        pkt.extract(hdr.ipv6_extensions.next, extension_size * 8); \
        meta.proto = extension[31:24]; \
        meta.transport_offset = meta.transport_offset + extension_size;
    state ipv6_options {
        RINGTAP_STEP_OVER(((bit<32>)extension[23:16] + 1) * 8)
        transition ipv6_next;
    }
    state ipv6_authentication {
        RINGTAP_STEP_OVER(((bit<32>)extension[23:16] + 2) * 4)
        transition ipv6_next;
    }
    state ipv6_fragment {
        RINGTAP_STEP_OVER(8)
        transition select(extension[15:3]) { 0: ipv6_next; default: accept; }
    }

    state transport {
        transition select(meta.proto) {
            RINGTAP_PROTO_TCP: tcp_fixed;
            RINGTAP_PROTO_UDP: udp;
            RINGTAP_PROTO_ICMP: icmp;
            RINGTAP_PROTO_ICMPV6: icmp;
            default: accept;
        }
    }
    #define RINGTAP_FOUND(header, size) \
        meta.transport = header; \
        meta.transport_size = size; \
        meta.has_transport = 1;
    state icmp {
        RINGTAP_FOUND(pkt.lookahead<bit<64>>() ++ 384w0, 8)
        transition accept;
    }
    state udp {
        RINGTAP_FOUND(pkt.lookahead<bit<64>>() ++ 384w0, RINGTAP_UDP_SIZE)
        pkt.extract(hdr.udp);
        transition select(hdr.udp.dport) { RINGTAP_ROCE_PORT: roce; default: accept; }
    }
    state tcp_fixed {
        tcp = pkt.lookahead<bit<160>>();
        pkt.extract(hdr.tcp);
        transition select(hdr.tcp.words) {
            6: tcp_6; 7: tcp_7; 8: tcp_8; 9: tcp_9; 10: tcp_10;
            11: tcp_11; 12: tcp_12; 13: tcp_13; 14: tcp_14; 15: tcp_15;
            default: tcp_5;
        }
    }
    #define RINGTAP_TCP(words, options) \
        state tcp_##words { RINGTAP_FOUND(tcp ++ options, words * 4) transition accept; }
    RINGTAP_TCP(5, 288w0)
    RINGTAP_TCP(6, pkt.lookahead<bit<32>>() ++ 256w0)
    RINGTAP_TCP(7, pkt.lookahead<bit<64>>() ++ 224w0)
    RINGTAP_TCP(8, pkt.lookahead<bit<96>>() ++ 192w0)
    RINGTAP_TCP(9, pkt.lookahead<bit<128>>() ++ 160w0)
    RINGTAP_TCP(10, pkt.lookahead<bit<160>>() ++ 128w0)
    RINGTAP_TCP(11, pkt.lookahead<bit<192>>() ++ 96w0)
    RINGTAP_TCP(12, pkt.lookahead<bit<224>>() ++ 64w0)
    RINGTAP_TCP(13, pkt.lookahead<bit<256>>() ++ 32w0)
    RINGTAP_TCP(14, pkt.lookahead<bit<288>>())
    RINGTAP_TCP(15, pkt.lookahead<bit<320>>()[319:32])

    state grh {
        pkt.extract(hdr.grh);
        meta.src = hdr.grh.src;
        meta.dst = hdr.grh.dst;
        transition roce;
    }
    // The BTH and, if this is an acknowledgement, the AETH.
    state roce {
        bit<128> reply = pkt.lookahead<bit<128>>();
        meta.opcode = reply[127:120];
        meta.qp = reply[87:64];
        meta.psn = reply[55:32];
        meta.syndrome = reply[31:24];
        meta.is_roce = 1;
        transition accept;
    }
}
