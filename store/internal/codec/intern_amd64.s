//go:build !purego

#include "textflag.h"
#include "go_asm.h"

// func addAVX2(s *rowSet, numbers []uint32, rows []row) int
TEXT ·addAVX2(SB), NOSPLIT, $0-64
	MOVQ s+0(FP), AX
	MOVQ numbers_base+8(FP), DI
	MOVQ rows_base+32(FP), SI
	MOVQ rows_len+40(FP), R8
	MOVQ rowSet_rows(AX), R9
	MOVQ (rowSet_rows+8)(AX), R10  // the next number
	MOVQ rowSet_slots(AX), R11
	MOVQ (rowSet_slots+8)(AX), R12
	DECQ R12                       // the mask of a slot's index

	VMOVDQU rowSet_seed(AX), X12
	VMOVDQU (rowSet_seed+16)(AX), X13
	VMOVDQU (rowSet_seed+32)(AX), X14
	VMOVDQU (rowSet_seed+48)(AX), X15
	XORL    CX, CX

	// The hashes come first, in the numbers' place, so that a wrong guess in the search need not wait for one.
hash:
	VPXOR      (SI), X12, X0
	VPXOR      32(SI), X13, X1
	VAESENC    X14, X0, X0
	VAESENC    X15, X1, X1
	VAESENC    16(SI), X0, X0
	VAESENC    48(SI), X1, X1
	VAESENC    X12, X0, X0
	VAESENC    X1, X0, X0
	VAESENC    X13, X0, X0
	VAESENC    X14, X0, X0
	VMOVD      X0, AX
	MOVL       AX, (DI)(CX*4)
	ANDL       R12, AX
	PREFETCHT0 (R11)(AX*4)
	ADDQ       $64, SI
	INCQ       CX
	CMPQ       CX, R8
	JLT        hash

	// Fetch each row's likely equal, so that those cache misses overlap too.
	XORL CX, CX

fetch:
	MOVL       (DI)(CX*4), AX
	ANDL       R12, AX
	MOVL       (R11)(AX*4), AX
	ANDL       $const_numberMask, AX
	SHLQ       $6, AX
	PREFETCHT0 (R9)(AX*1)
	INCQ       CX
	CMPQ       CX, R8
	JLT        fetch

	MOVQ rows_base+32(FP), SI
	XORL CX, CX

row:
	MOVL    (DI)(CX*4), DX
	MOVL    DX, R13
	ANDL    $~const_numberMask, R13 // the tag
	VMOVDQU (SI), Y0
	VMOVDQU 32(SI), Y1

slot:
	ANDL   R12, DX
	MOVL   (R11)(DX*4), AX
	TESTL  AX, AX
	JZ     add
	XORL   R13, AX
	CMPL   AX, $const_numberMask
	JHI    other
	MOVL   AX, BX
	SHLQ   $6, BX
	VPXOR  (R9)(BX*1), Y0, Y2
	VPXOR  32(R9)(BX*1), Y1, Y3
	VPOR   Y2, Y3, Y2
	VPTEST Y2, Y2
	JNZ    other

found:
	MOVL AX, (DI)(CX*4)
	ADDQ $64, SI
	INCQ CX
	CMPQ CX, R8
	JLT  row
	MOVQ R10, ret+56(FP)
	VZEROUPPER
	RET

other:
	INCL DX
	JMP  slot

add:
	MOVL    R10, AX
	INCQ    R10
	ORL     AX, R13
	MOVL    R13, (R11)(DX*4)
	MOVL    AX, BX
	SHLQ    $6, BX
	VMOVDQU Y0, (R9)(BX*1)
	VMOVDQU Y1, 32(R9)(BX*1)
	JMP     found
