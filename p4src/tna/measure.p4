// Ingress: works out where a packet's headers lie, from those that the parser found.

control RingtapMeasure(inout ringtap_packet_t hdr, in ringtap_ingress_t meta, out bit<4> ip_version, out bit<1> has_ports) {
    bit<16> ip_size = 0;
    bit<16> ip_length = 0;
    bit<16> offset = 0;         // of the transport header from the IP header
    bit<16> transport_size = 0;
    bit<16> excess = 0;         // of the transport header over the end of the IP packet

    action set_link(bit<16> size) { hdr.bridge.link = size; }
    #define RINGTAP_LABELS(inner, outer, size) \
        (inner, outer, true, _, _, _): set_link(size + 16); \
        (inner, outer, _, true, _, _): set_link(size + 12); \
        (inner, outer, _, _, true, _): set_link(size + 8); \
        (inner, outer, _, _, _, true): set_link(size + 4); \
        (inner, outer, _, _, _, _): set_link(size);
    @hidden table link_size {
        key = {
            hdr.inner_vlan.isValid(): ternary; hdr.outer_vlan.isValid(): ternary;
            hdr.label4.isValid(): ternary; hdr.label3.isValid(): ternary; hdr.label2.isValid(): ternary; hdr.label1.isValid(): ternary;
        }
        actions = { set_link; }
        const entries = { RINGTAP_LABELS(true, _, 22) RINGTAP_LABELS(_, true, 18) RINGTAP_LABELS(_, _, 14) }
        size = 15;
    }

    #define RINGTAP_NETWORK(name, version, size, length, next) \
        action name() { ip_version = version; ip_size = size; ip_length = length; hdr.bridge.proto = next; hdr.bridge.gap = meta.gap1 + meta.gap2; }
    RINGTAP_NETWORK(take_ipv4, 4, RINGTAP_IPV4_SIZE, hdr.ipv4.length, hdr.ipv4.proto)
    RINGTAP_NETWORK(take_ipv6, 6, RINGTAP_IPV6_SIZE, hdr.ipv6.length + RINGTAP_IPV6_SIZE, hdr.ipv6.next_header)
    RINGTAP_NETWORK(take_extension1, 6, RINGTAP_IPV6_SIZE, hdr.ipv6.length + RINGTAP_IPV6_SIZE, hdr.extension1.next_header)
    RINGTAP_NETWORK(take_extension2, 6, RINGTAP_IPV6_SIZE, hdr.ipv6.length + RINGTAP_IPV6_SIZE, hdr.extension2.next_header)
    action not_ip() { ip_version = 0; }
    @hidden table network {
        key = {
            meta.is_grh: ternary; hdr.ipv4.isValid(): ternary;
            hdr.extension2.isValid(): ternary; hdr.extension1.isValid(): ternary; hdr.ipv6.isValid(): ternary;
        }
        actions = { take_ipv4; take_ipv6; take_extension1; take_extension2; not_ip; }
        const entries = {
            (0, true, _, _, _): take_ipv4();
            (0, _, true, _, _): take_extension2();
            (0, _, _, true, _): take_extension1();
            (0, _, _, _, true): take_ipv6();
        }
        const default_action = not_ip();
        size = 4;
    }

    action set_transport(bit<16> size, bit<16> kept, bit<1> ports) {
        transport_size = size;
        hdr.bridge.transport = kept;
        has_ports = ports;
    }
    #define RINGTAP_TCP(words, kept) (true, true, _, words): set_transport(words * 4, kept, 1);
    @hidden table transport {
        key = { hdr.ports.isValid(): ternary; hdr.tcp.isValid(): ternary; hdr.bridge.proto: ternary; hdr.tcp.words: ternary; }
        actions = { set_transport; }
        const entries = {
            RINGTAP_TCP(6, 24) RINGTAP_TCP(7, 28) RINGTAP_TCP(8, 32) RINGTAP_TCP(9, 36) RINGTAP_TCP(10, 40)
            RINGTAP_TCP(11, 44) RINGTAP_TCP(12, 48) RINGTAP_TCP(13, 52) RINGTAP_TCP(14, 56) RINGTAP_TCP(15, 56)
            (true, true, _, _): set_transport(20, 20, 1);
            (true, _, RINGTAP_PROTO_TCP, _): set_transport(0, 0, 0);
            (true, _, RINGTAP_PROTO_UDP, _): set_transport(8, 8, 1);
            (true, _, _, _): set_transport(8, 8, 0);
        }
        const default_action = set_transport(0, 0, 0);
        size = 14;
    }

    // An action cannot span stages, so each dependent step is one.
    action add_sizes() {
        offset = ip_size + hdr.bridge.gap;
        hdr.bridge.ip_end = hdr.bridge.link + ip_size;
    }
    action place_transport() {
        hdr.bridge.transport_start = hdr.bridge.link + offset;
        hdr.bridge.transport_words = offset >> 2;
        excess = offset + transport_size;
    }
    action compare_lengths() { excess = excess |-| ip_length; }

    apply {
        link_size.apply();
        network.apply();
        transport.apply();
        add_sizes();
        place_transport();
        compare_lengths();
        // Bytes past the IP packet's end are Ethernet padding, not header.
        if (excess != 0) {
            hdr.bridge.transport = 0;
            has_ports = 0;
        }
    }
}
