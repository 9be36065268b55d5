// Egress: reads what ingress put before a packet, and takes a clone apart.

parser RingtapCloneParser(packet_in pkt, out ringtap_frame_t frame, out ringtap_egress_t meta) {
    state start {
        pkt.extract(meta.kind);
        transition select(meta.kind.kind) {
            RINGTAP_KIND_WATCHED: watched;
            RINGTAP_KIND_TAP_ONLY: watched;
            RINGTAP_KIND_REWIND: rewind;
            RINGTAP_KIND_CLONE: clone;
            default: accept;
        }
    }
    state watched { pkt.extract(meta.bridge); transition accept; }
    state rewind {
        ringtap_rewind_h request = pkt.lookahead<ringtap_rewind_h>();
        meta.cell = request.cell;
        meta.psn = request.psn;
        transition accept;
    }

    #define RINGTAP_SKIP(name, size, next) state name##_##size { pkt.advance(size * 8); transition next; }
    #define RINGTAP_CASE(name, size, next) size: name##_##size;

    #define RINGTAP_LINKS(X) \
        X(link, 14, ip) X(link, 18, ip) X(link, 22, ip) X(link, 26, ip) X(link, 30, ip) X(link, 34, ip) X(link, 38, ip)
    state clone {
        pkt.extract(meta.shape);
        pkt.extract(frame.origin);
        transition select(meta.shape.link) { RINGTAP_LINKS(RINGTAP_CASE) }
    }
    RINGTAP_LINKS(RINGTAP_SKIP)

    state ip {
        pkt.extract(frame.ip1);
        transition select(frame.ip1.w0[31:28]) { 6: ipv6; default: gap; }
    }
    state ipv6 { pkt.extract(frame.ip2); transition gap; }

    #define RINGTAP_GAP(X, size) X(gap, size, transport)
    #define RINGTAP_GAPS(X) \
        RINGTAP_GAP(X, 4) RINGTAP_GAP(X, 8) RINGTAP_GAP(X, 12) RINGTAP_GAP(X, 16) RINGTAP_GAP(X, 20) RINGTAP_GAP(X, 24) RINGTAP_GAP(X, 28) \
        RINGTAP_GAP(X, 32) RINGTAP_GAP(X, 36) RINGTAP_GAP(X, 40) RINGTAP_GAP(X, 48) RINGTAP_GAP(X, 56) RINGTAP_GAP(X, 64)
    state gap {
        transition select(meta.shape.gap) { RINGTAP_GAPS(RINGTAP_CASE) default: transport; }
    }
    RINGTAP_GAPS(RINGTAP_SKIP)

    #define RINGTAP_TRANSPORT(size) size * 256 &&& 0xff00
    state transport {
        transition select(meta.shape.tail) { RINGTAP_TRANSPORT(0): rest; RINGTAP_TRANSPORT(8): ports; default: tcp; }
    }
    state ports { pkt.extract(frame.ports); transition rest; }
    state tcp {
        pkt.extract(frame.ports);
        pkt.extract(frame.tcp);
        transition select(meta.shape.tail) { RINGTAP_TRANSPORT(20): rest; default: o1; }
    }
    #define RINGTAP_OPTION(name, size, next) \
        state name { pkt.extract(frame.name); transition select(meta.shape.tail) { RINGTAP_TRANSPORT(size): rest; default: next; } }
    RINGTAP_OPTION(o1, 24, o2) RINGTAP_OPTION(o2, 28, o3) RINGTAP_OPTION(o3, 32, o4) RINGTAP_OPTION(o4, 36, o5)
    RINGTAP_OPTION(o5, 40, o6) RINGTAP_OPTION(o6, 44, o7) RINGTAP_OPTION(o7, 48, o8) RINGTAP_OPTION(o8, 52, o9)
    state o9 { pkt.extract(frame.o9); transition rest; }

    // The rest is payload. It goes in sixteens, and then in ones.
    #define RINGTAP_SIXTEENS(X) \
        X(rest, 16, last) X(rest, 32, last) X(rest, 48, last) X(rest, 64, last) X(rest, 80, last) X(rest, 96, last) X(rest, 112, last)
    #define RINGTAP_SIXTEENS_CASE(name, size, next) size &&& 0xf0: name##_##size;
    state rest {
        transition select(meta.shape.tail) { RINGTAP_SIXTEENS(RINGTAP_SIXTEENS_CASE) default: last; }
    }
    RINGTAP_SIXTEENS(RINGTAP_SKIP)
    #define RINGTAP_ONE(X, size) X(last, size, accept)
    #define RINGTAP_ONES(X) \
        RINGTAP_ONE(X, 1) RINGTAP_ONE(X, 2) RINGTAP_ONE(X, 3) RINGTAP_ONE(X, 4) RINGTAP_ONE(X, 5) RINGTAP_ONE(X, 6) RINGTAP_ONE(X, 7) RINGTAP_ONE(X, 8) \
        RINGTAP_ONE(X, 9) RINGTAP_ONE(X, 10) RINGTAP_ONE(X, 11) RINGTAP_ONE(X, 12) RINGTAP_ONE(X, 13) RINGTAP_ONE(X, 14) RINGTAP_ONE(X, 15)
    #define RINGTAP_ONES_CASE(name, size, next) size &&& 0x0f: name##_##size;
    state last {
        transition select(meta.shape.tail) { RINGTAP_ONES(RINGTAP_ONES_CASE) default: accept; }
    }
    RINGTAP_ONES(RINGTAP_SKIP)
}
