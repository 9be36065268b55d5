//go:build !purego

// The AVX-512 VPCLMULQDQ kernel: 64 bytes a step. kernel_amd64.go explains the method.

#include "textflag.h"
#include "go_asm.h"
#include "packet_amd64.h"

// Truth tables for VPTERNLOGQ $table, c, b, a.
#define XOR3 $0x96   // a ^ b ^ c
#define OR_XOR $0x56 // (a | b) ^ c

// MULTIPLY adds each word of Z1, times its key in Z3, to the sums in Z0.
#define MULTIPLY \
	VPCLMULQDQ $0x00, Z3, Z1, Z2 \
	VPCLMULQDQ $0x11, Z3, Z1, Z1 \
	VPTERNLOGQ XOR3, Z2, Z1, Z0

// REDUCE divides each 128-bit lane of sum by y^64 mod P, which leaves the
// result in the lane's third 32-bit word. by holds constants.reduce.
#define REDUCE(by, scratch, sum) \
	VPCLMULQDQ $0x00, by, sum, scratch     \
	VPCLMULQDQ $0x10, by, scratch, scratch \
	VPXORQ     scratch, sum, sum

// func checksumsAVX512(sums []uint32, packets [][]byte, s *shape, c *constants) int
TEXT ·checksumsAVX512(SB), NOSPLIT, $0-72
	MOVQ      sums_base+0(FP), DI
	MOVQ      packets_base+24(FP), SI
	MOVQ      packets_len+32(FP), R11
	MOVQ      s+48(FP), R8
	MOVQ      c+56(FP), R9
	VMOVDQU   constants_reduce(R9), X4
	VMOVDQU64 shape_ones(R8), Z5
	VMOVDQU64 shape_start(R8), Z6
	MOVQ      $-1, R13
	XORL      BX, BX

packet:
	CMPQ BX, R11
	JEQ  done
	NEXT_PACKET(done)

	// Every variant field lies in the first 64 bytes.
	VMOVDQU64  (AX), Z1
	VMOVDQU64  (DX), Z3
	VPTERNLOGQ OR_XOR, Z6, Z5, Z1
	VPCLMULQDQ $0x00, Z3, Z1, Z0
	VPCLMULQDQ $0x11, Z3, Z1, Z1
	VPXORQ     Z1, Z0, Z0

	// R12 is the end of the next block.
	MOVL $128, R12
	CMPQ R12, CX
	JHI  tail

block:
	VMOVDQU64 -64(AX)(R12*1), Z1
	VMOVDQU64 -64(DX)(R12*1), Z3
	MULTIPLY
	ADDQ      $64, R12
	CMPQ      R12, CX
	JLS       block

tail:
	// A masked load reads nothing past the packet's end.
	ANDL       $63, CX
	JEQ        reduce
	BZHIQ      CX, R13, R10
	KMOVQ      R10, K1
	VMOVDQU8.Z -64(AX)(R12*1), K1, Z1
	VMOVDQU64  -64(DX)(R12*1), Z3
	MULTIPLY

reduce:
	VEXTRACTI64X4 $1, Z0, Y1
	VPXOR         Y1, Y0, Y0
	VEXTRACTI128  $1, Y0, X1
	VPXOR         X1, X0, X0
	REDUCE(X4, X1, X0)
	VPEXTRD       $2, X0, R10
	NOTL          R10
	MOVL          R10, (DI)(BX*4)
	ADDQ          $24, SI
	INCQ          BX
	JMP           packet

done:
	VZEROUPPER
	MOVQ BX, ret+64(FP)
	RET

// RECORD multiplies the two halves of a record by their keys, and leaves four
// partial sums in low.
#define RECORD(low, high) \
	VPCLMULQDQ $0x00, Z16, low, Z8   \
	VPCLMULQDQ $0x11, Z16, low, low  \
	VPCLMULQDQ $0x00, Z17, high, Z9  \
	VPCLMULQDQ $0x11, Z17, high, high \
	VPTERNLOGQ XOR3, Z8, Z9, low     \
	VPXORQ     high, low, low

// HALVE sums the lanes of a in pairs, and those of b, into a's low and high half.
#define HALVE(a, b) \
	VSHUFI64X2 $0x88, b, a, Z8 \
	VSHUFI64X2 $0xdd, b, a, a  \
	VPXORQ     Z8, a, a

// PREFETCH starts to load the record that lies 32 records past offset, as far as the second-level cache. A prefetch never faults.
#define PREFETCH(offset) \
	PREFETCHT2 (4096+offset)(SI) \
	PREFETCHT2 (4096+64+offset)(SI)

// func sealsAVX512(sums []uint32, dst, src []byte, c *constants)
TEXT ·sealsAVX512(SB), NOSPLIT, $0-80
	MOVQ            sums_base+0(FP), DI
	MOVQ            sums_len+8(FP), CX
	MOVQ            dst_base+24(FP), DX
	MOVQ            src_base+48(FP), SI
	MOVQ            c+72(FP), R9
	SHRQ            $2, CX
	JEQ             done
	VMOVDQU64       (constants_sealKeys+0)(R9), Z16
	VMOVDQU64       (constants_sealKeys+64)(R9), Z17
	VBROADCASTI32X4 constants_reduce(R9), Z18
	VBROADCASTI32X4 constants_thirds(R9), Z19
	VPBROADCASTD    constants_sealZero(R9), X10

four:
	PREFETCH(0)
	PREFETCH(128)
	PREFETCH(256)
	PREFETCH(384)
	VMOVDQU64 0(SI), Z0
	VMOVDQU64 64(SI), Z1
	VMOVDQU64 128(SI), Z2
	VMOVDQU64 192(SI), Z3
	VMOVDQU64 256(SI), Z4
	VMOVDQU64 320(SI), Z5
	VMOVDQU64 384(SI), Z6
	VMOVDQU64 448(SI), Z7
	TESTQ     DX, DX
	JEQ       sum
	VMOVDQU64 Z0, 0(DX)
	VMOVDQU64 Z1, 64(DX)
	VMOVDQU64 Z2, 128(DX)
	VMOVDQU64 Z3, 192(DX)
	VMOVDQU64 Z4, 256(DX)
	VMOVDQU64 Z5, 320(DX)
	VMOVDQU64 Z6, 384(DX)
	VMOVDQU64 Z7, 448(DX)
	ADDQ      $512, DX

sum:
	RECORD(Z0, Z1)
	RECORD(Z2, Z3)
	RECORD(Z4, Z5)
	RECORD(Z6, Z7)

	// Give each record one lane, so that the four share one reduction.
	HALVE(Z0, Z2)
	HALVE(Z4, Z6)
	HALVE(Z0, Z4)
	REDUCE(Z18, Z1, Z0)
	VPERMD  Z0, Z19, Z0
	VPXOR   X10, X0, X0
	VMOVDQU X0, (DI)

	ADDQ $512, SI
	ADDQ $16, DI
	DECQ CX
	JNE  four
	VZEROUPPER

done:
	RET
