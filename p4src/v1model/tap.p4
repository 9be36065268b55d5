// The tap, for any v1model program. Include this file, and:
//
//   parser    apply RingtapParser
//   ingress   apply RingtapIngress last
//   egress    apply RingtapEgress last; leave clones (RINGTAP_IS_CLONE) to it
//   deparser  emit a ringtap_frame_t first, then the ringtap_packet_t
#ifndef RINGTAP_TAP_P4
#define RINGTAP_TAP_P4

#include "../include/headers.p4"
#include "../include/names.p4"
#include "types.p4"
#include "parser.p4"
#include "watch.p4"
#include "write.p4"

#endif
