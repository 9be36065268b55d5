//go:build !purego

// The PCLMULQDQ kernel: 16 bytes a step. kernel_amd64.go explains the method.
// AVX's three operands save the copies, which count when another thread shares the core.

#include "textflag.h"
#include "go_asm.h"
#include "packet_amd64.h"

// BEGIN starts the sum in X0 with both words of X1, each times its key. MULTIPLY adds them to it.
#define BEGIN(keys) \
	VPCLMULQDQ $0x00, keys, X1, X0 \
	VPCLMULQDQ $0x11, keys, X1, X1 \
	VPXOR      X1, X0, X0

#define MULTIPLY(keys) \
	VPCLMULQDQ $0x00, keys, X1, X2 \
	VPCLMULQDQ $0x11, keys, X1, X1 \
	VPXOR      X2, X1, X1          \
	VPXOR      X1, X0, X0

// REDUCE divides the sum in X0 by y^64 mod P, into R10. X4 holds constants.reduce.
#define REDUCE \
	VPCLMULQDQ $0x00, X4, X0, X1 \
	VPCLMULQDQ $0x10, X4, X1, X1 \
	VPXOR      X1, X0, X0        \
	VPEXTRD    $2, X0, R10

// MASKED takes the block at offset, with its variant fields set to ones.
#define MASKED(offset, ones) \
	VPOR    offset(AX), ones, X1 \
	VMOVDQU offset(DX), X3       \
	MULTIPLY(X3)

// BLOCK takes the block at offset from R12.
#define BLOCK(offset) \
	VMOVDQU offset(AX)(R12*1), X1 \
	VMOVDQU offset(DX)(R12*1), X3 \
	MULTIPLY(X3)

// func checksumsPCLMUL(sums []uint32, packets [][]byte, s *shape, c *constants) int
TEXT ·checksumsPCLMUL(SB), NOSPLIT, $0-72
	MOVQ  sums_base+0(FP), DI
	MOVQ  packets_base+24(FP), SI
	MOVQ  packets_len+32(FP), R11
	MOVQ  s+48(FP), R8
	MOVQ  c+56(FP), R9
	MOVOU constants_reduce(R9), X4
	MOVOU constants_lastKeys(R9), X5
	MOVOU shape_start(R8), X6
	MOVOU (shape_ones+0)(R8), X7
	MOVOU (shape_ones+16)(R8), X8
	MOVOU (shape_ones+32)(R8), X9
	MOVOU (shape_ones+48)(R8), X10
	XORL  BX, BX

packet:
	CMPQ BX, R11
	JEQ  done
	NEXT_PACKET(done)

	VPOR    (AX), X7, X1
	VPXOR   X6, X1, X1
	VMOVDQU (DX), X3
	BEGIN(X3)
	MASKED(16, X8)
	MASKED(32, X9)
	MASKED(48, X10)

	// R12 is the end of the next four blocks.
	MOVL $128, R12
	CMPQ R12, CX
	JHI  two

four:
	BLOCK(-64)
	BLOCK(-48)
	BLOCK(-32)
	BLOCK(-16)
	ADDQ $64, R12
	CMPQ R12, CX
	JLS  four

two:
	TESTB $32, CX
	JEQ   one
	BLOCK(-64)
	BLOCK(-48)
	ADDQ  $32, R12

one:
	TESTB $16, CX
	JEQ   tail
	BLOCK(-64)

tail:
	// Load the last 16 bytes again and clear those already taken.
	MOVL    CX, R12
	ANDL    $15, R12
	JEQ     reduce
	VMOVDQU -16(AX)(CX*1), X1
	VPAND   constants_keepLast(R9)(R12*1), X1, X1

	// The last word's key is 1, so it needs no multiplication.
	VPSRLDQ $8, X1, X2
	VPXOR   X2, X0, X0
	CMPL    R12, $8
	JLS     reduce
	VPCLMULQDQ $0x00, X5, X1, X1
	VPXOR   X1, X0, X0

reduce:
	REDUCE
	NOTL R10
	MOVL R10, (DI)(BX*4)
	ADDQ $24, SI
	INCQ BX
	JMP  packet

done:
	MOVQ BX, ret+64(FP)
	RET

#define READ(offset) VMOVDQU offset(SI), X1

#define COPY(offset) \
	VMOVDQU offset(SI), X1 \
	VMOVDQU X1, offset(DX)

// RECORD applies TAKE, which is READ or COPY, to one record and stores its sum.
#define RECORD(TAKE) \
	TAKE(0); BEGIN(X5)       \
	TAKE(16); MULTIPLY(X6)   \
	TAKE(32); MULTIPLY(X7)   \
	TAKE(48); MULTIPLY(X8)   \
	TAKE(64); MULTIPLY(X9)   \
	TAKE(80); MULTIPLY(X10)  \
	TAKE(96); MULTIPLY(X11)  \
	TAKE(112); MULTIPLY(X12) \
	REDUCE                   \
	XORL R11, R10            \
	MOVL R10, (DI)           \
	ADDQ $4, DI              \
	ADDQ $128, SI

// func sealsPCLMUL(sums []uint32, dst, src []byte, c *constants)
TEXT ·sealsPCLMUL(SB), NOSPLIT, $0-80
	MOVQ  sums_base+0(FP), DI
	MOVQ  sums_len+8(FP), CX
	MOVQ  dst_base+24(FP), DX
	MOVQ  src_base+48(FP), SI
	MOVQ  c+72(FP), R9
	TESTQ CX, CX
	JEQ   done
	MOVOU constants_reduce(R9), X4
	MOVOU (constants_sealKeys+0)(R9), X5
	MOVOU (constants_sealKeys+16)(R9), X6
	MOVOU (constants_sealKeys+32)(R9), X7
	MOVOU (constants_sealKeys+48)(R9), X8
	MOVOU (constants_sealKeys+64)(R9), X9
	MOVOU (constants_sealKeys+80)(R9), X10
	MOVOU (constants_sealKeys+96)(R9), X11
	MOVOU (constants_sealKeys+112)(R9), X12
	MOVL  constants_sealZero(R9), R11
	TESTQ DX, DX
	JNE   copy

read:
	RECORD(READ)
	DECQ CX
	JNE  read
	RET

copy:
	PREFETCHT2 4096(SI)
	PREFETCHT2 4160(SI)
	RECORD(COPY)
	ADDQ       $128, DX
	DECQ       CX
	JNE        copy

done:
	RET
