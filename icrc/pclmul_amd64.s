//go:build !purego

// The PCLMULQDQ kernel: 16 bytes a step. kernel_amd64.go explains the method.

#include "textflag.h"
#include "go_asm.h"
#include "packet_amd64.h"

// MULTIPLY adds both words of X1, each times its key, to the sum in X0.
#define MULTIPLY(keys) \
	MOVO      X1, X2          \
	PCLMULQDQ $0x00, keys, X1 \
	PCLMULQDQ $0x11, keys, X2 \
	PXOR      X1, X0          \
	PXOR      X2, X0

// REDUCE divides the sum in X0 by y^64 mod P, into R10. X4 holds constants.reduce.
#define REDUCE \
	MOVO      X0, X1        \
	PCLMULQDQ $0x00, X4, X1 \
	PCLMULQDQ $0x10, X4, X1 \
	PXOR      X1, X0        \
	PEXTRD    $2, X0, R10

// MASKED takes the block at offset, with its variant fields set to ones.
#define MASKED(offset, ones) \
	MOVOU offset(AX), X1 \
	MOVOU offset(DX), X3 \
	POR   ones, X1       \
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

	PXOR  X0, X0
	MOVOU (AX), X1
	MOVOU (DX), X3
	POR   X7, X1
	PXOR  X6, X1
	MULTIPLY(X3)
	MASKED(16, X8)
	MASKED(32, X9)
	MASKED(48, X10)

	// R12 is the end of the next block.
	MOVL $80, R12
	CMPQ R12, CX
	JHI  tail

block:
	MOVOU -16(AX)(R12*1), X1
	MOVOU -16(DX)(R12*1), X3
	MULTIPLY(X3)
	ADDQ  $16, R12
	CMPQ  R12, CX
	JLS   block

tail:
	// Load the last 16 bytes again and clear those already taken.
	MOVL  CX, R12
	ANDL  $15, R12
	JEQ   reduce
	MOVOU -16(AX)(CX*1), X1
	MOVOU constants_keepLast(R9)(R12*1), X3
	PAND  X3, X1

	// The last word's key is 1, so it needs no multiplication.
	MOVO      X1, X2
	PCLMULQDQ $0x00, X5, X1
	PSRLDQ    $8, X2
	PXOR      X1, X0
	PXOR      X2, X0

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

#define READ(offset, keys) \
	MOVOU offset(SI), X1 \
	MULTIPLY(keys)

#define COPY(offset, keys) \
	MOVOU offset(SI), X1 \
	MOVOU X1, offset(DX) \
	MULTIPLY(keys)

// RECORD applies TAKE, which is READ or COPY, to one record and stores its sum.
#define RECORD(TAKE) \
	PXOR X0, X0     \
	TAKE(0, X5)     \
	TAKE(16, X6)    \
	TAKE(32, X7)    \
	TAKE(48, X8)    \
	TAKE(64, X9)    \
	TAKE(80, X10)   \
	TAKE(96, X11)   \
	TAKE(112, X12)  \
	REDUCE          \
	XORL R11, R10   \
	MOVL R10, (DI)  \
	ADDQ $4, DI     \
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
	PREFETCHT0 2048(SI)
	PREFETCHT0 2112(SI)
	RECORD(COPY)
	ADDQ       $128, DX
	DECQ       CX
	JNE        copy

done:
	RET
