// What both checksum kernels do for each packet before they multiply.
// Registers: SI packets, BX index, R8 shape, R9 constants.

// NEXT_PACKET leaves the data in AX, its length in CX and its keys in DX, or
// jumps to declined if the packet is too short, too long or has IPv4 options.
#define NEXT_PACKET(declined) \
	MOVQ    0(SI), AX                     \
	MOVQ    8(SI), CX                     \
	MOVQ    $const_maxPacket, DX          \
	SUBQ    CX, DX                        \
	CMPQ    DX, $(const_maxPacket-const_minPacket) \
	JHI     declined                      \
	MOVBLZX (AX), R10                     \
	ANDB    shape_leadMask(R8), R10       \
	CMPB    R10, shape_lead(R8)           \
	JNE     declined                      \
	MOVL    DX, R10                       \
	ANDL    $7, R10                       \
	SUBQ    R10, DX                       \
	IMUL3L  $(const_keyRow*8), R10, R10   \
	ADDQ    R10, DX                       \
	LEAQ    constants_keys(R9)(DX*1), DX
