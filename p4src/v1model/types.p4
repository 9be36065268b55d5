// The headers and metadata that the tap's stages pass to each other.

// Define this before including the tap if your program uses field list 116.
#ifndef RINGTAP_FIELD_LIST
#define RINGTAP_FIELD_LIST 116
#endif
#define RINGTAP_KEPT @field_list(RINGTAP_FIELD_LIST)

#define RINGTAP_EGRESS_CLONE 2
#define RINGTAP_IS_CLONE(meta, std) (std.instance_type == RINGTAP_EGRESS_CLONE && meta.watched == 1)

header ringtap_ipv4_options_h { varbit<320> bytes; }
header ringtap_ipv6_extension_h { varbit<16384> bytes; }
header ringtap_record_body_h {
    bit<320> ip;
    bit<448> transport;
}

// The packet as it arrived. TCP options stay with the payload.
struct ringtap_packet_t {
    ringtap_ethernet_h ethernet;
    ringtap_vlan_h outer_vlan;
    ringtap_vlan_h inner_vlan;
    ringtap_mpls_h[8] mpls;
    ringtap_ipv6_h grh;
    ringtap_ipv4_h ipv4;
    ringtap_ipv4_options_h ipv4_options;
    ringtap_ipv6_h ipv6;
    ringtap_ipv6_extension_h[8] ipv6_extensions;
    ringtap_tcp_h tcp;
    ringtap_udp_h udp;
}

// The RDMA WRITE that a clone becomes. All that follows it is cut off.
struct ringtap_frame_t {
    ringtap_ethernet_h ethernet;
    ringtap_vlan_h vlan;
    ringtap_ipv4_h ipv4;
    ringtap_ipv6_h ipv6;
    ringtap_udp_h udp;
    ringtap_bth_h bth;
    ringtap_reth_h reth;
    ringtap_record_h record;
    ringtap_record_body_h body;
    ringtap_crc_h seal;
    ringtap_crc_h icrc;
}

struct ringtap_metadata_t {
    // The record is made from these alone, so it shows the packet as it
    // arrived, whatever the program does to its headers.
    RINGTAP_KEPT bit<320> ip;
    RINGTAP_KEPT bit<448> transport;
    RINGTAP_KEPT bit<1> has_transport;
    RINGTAP_KEPT bit<1> has_vlan;
    RINGTAP_KEPT bit<16> tci;
    RINGTAP_KEPT bit<8> proto;
    RINGTAP_KEPT bit<32> transport_offset;
    RINGTAP_KEPT bit<32> frame_length;
    RINGTAP_KEPT bit<16> in_port;
    RINGTAP_KEPT bit<16> out_port;
    RINGTAP_KEPT bit<48> time;
    RINGTAP_KEPT bit<48> latency;
    RINGTAP_KEPT bit<24> queue_depth;
    RINGTAP_KEPT bit<8> lane;
    RINGTAP_KEPT bit<1> watched;

    bit<4> ip_version;       // 0 if the packet is not IP
    bit<32> ip_length;       // 0 if the header leaves it open, as segmentation offload does
    bit<32> transport_size;
    bit<128> src;            // IPv4 is in the low 32 bits
    bit<128> dst;
    bit<1> tap_only;
    bit<32> session;

    // A RoCE packet, which may be a collector's reply.
    bit<1> is_roce;
    bit<8> opcode;
    bit<24> qp;
    bit<24> psn;
    bit<8> syndrome;
    bit<1> rewind;
    bit<32> cell;
}
