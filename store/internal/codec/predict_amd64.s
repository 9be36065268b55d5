//go:build !purego

#include "textflag.h"
#include "go_asm.h"

// In this file CX is the record's index, DI its flow's state, and X0 and X3 its numbers and its sizes.

// STEPPED chooses the id and the window from the 16-bit parts of the sizes. The others are replaced.
#define STEPPED 0x06

// START loads the pointers, a zero into X15, and the id's step into X14.
#define START \
	MOVQ  chunk_flows(R8), SI;      \
	MOVQ  chunk_sequences(R8), R10; \
	MOVQ  chunk_stamps(R8), R11;    \
	MOVQ  chunk_sizes(R8), R12;     \
	MOVQ  chunk_forms(R8), R13;     \
	VPXOR X15, X15, X15;            \
	MOVL  $(1<<16), AX;             \
	VMOVD AX, X14;                  \
	XORL  CX, CX

// LOAD_RECORD loads the record's words. X1 is what the peer predicts of the numbers, X2 what
// the flow itself does, and X4 what it predicts of the sizes.
#define LOAD_RECORD \
	MOVL         (SI)(CX*4), DI;                         \
	SHLQ         $6, DI;                                 \
	ADDQ         R9, DI;                                 \
	MOVL         flowState_peer(DI), AX;                 \
	SHLQ         $6, AX;                                 \
	VPSHUFD      $0xb1, flowState_numbers(R9)(AX*1), X1; \
	VPBROADCASTD flowState_unseen(DI), X2;               \
	VPAND        X1, X2, X2;                             \
	VPOR         flowState_numbers(DI), X2, X2;          \
	VMOVQ        flowState_sizes(DI), X4;                \
	VMOVQ        (R10)(CX*8), X0;                        \
	VMOVHPS      (R11)(CX*8), X0, X0;                    \
	VMOVQ        (R12)(CX*8), X3

// REPLACED sets X6 to replaced of X4 and X3.
#define REPLACED \
	VPCMPEQW X4, X3, X6;  \
	VPCMPEQW X15, X3, X7; \
	VPOR     X7, X6, X6;  \
	VPAND    X4, X6, X6;  \
	VPXOR    X3, X6, X6

// ADVANCE is flowState.advance, with the sizes also in AX.
#define ADVANCE \
	MOVWLZX  AX, BX;                    \
	SHRQ     $48, AX;                   \
	ANDL     $const_flagsSYNOrFIN, AX;  \
	CMPL     AX, $1;                    \
	SBBL     $0, BX;                    \
	ANDL     flowState_isTCP(DI), BX;   \
	VMOVD    BX, X1;                    \
	VPADDD   X1, X0, X0;                \
	VMOVDQU  X0, flowState_numbers(DI); \
	VPMINUW  X14, X3, X1;               \
	VPADDW   X1, X3, X3;                \
	VMOVQ    X3, flowState_sizes(DI);   \
	MOVL     $0, flowState_unseen(DI)

// func predictAVX2(states []flowState, c *chunk, arrivals, changes []uint64) int
TEXT ·predictAVX2(SB), NOSPLIT, $0-88
	MOVQ states_base+0(FP), R9
	MOVQ c+24(FP), R8
	MOVQ arrivals_base+32(FP), R14
	MOVQ changes_base+56(FP), R15
	START

loop:
	LOAD_RECORD

	// The numbers, and their choices in DX.
	VPCMPEQD  X1, X0, X1
	VPCMPEQD  X2, X0, X5
	VPANDN    X1, X5, X1
	VMOVMSKPS X1, DX
	VPSUBD    X2, X0, X2
	VPSRAD    $31, X2, X5
	VPADDD    X2, X2, X2
	VPXOR     X5, X2, X2
	VPANDN    X2, X1, X2
	VMOVQ     X2, (R10)(CX*8)
	VMOVHPS   X2, (R11)(CX*8)

	// The form. The change is written in any case, and kept only if there is one.
	MOVL  (R13)(CX*4), AX
	MOVL  flowState_form(DI), BX
	MOVL  AX, flowState_form(DI)
	MOVL  AX, (R15)
	MOVL  BX, 4(R15)
	XORL  BX, AX
	NEGL  AX
	SBBL  AX, AX
	ANDL  $8, AX
	ADDQ  AX, R15
	LEAL  (DX)(AX*2), DX // formChanged

	// The distance and the counts.
	MOVL    flowState_unseen(DI), BX
	NOTL    BX
	MOVL    CX, AX
	SUBL    flowState_last(DI), AX
	ANDL    BX, AX
	MOVW    AX, (R14)(CX*8)
	MOVL    CX, flowState_last(DI)
	INCL    flowState_packets(DI)
	MOVQ    chunk_frameLens(R8), AX
	MOVWLZX (AX)(CX*2), AX
	ADDL    AX, flowState_bytes(DI)

	// The sizes.
	MOVQ     (R12)(CX*8), AX
	REPLACED
	VPSUBW   X4, X3, X4
	VPSRAW   $15, X4, X5
	VPADDW   X4, X4, X4
	VPXOR    X5, X4, X4
	VPBLENDW $STEPPED, X4, X6, X6
	VMOVQ    X6, (R12)(CX*8)
	MOVB     DX, 7(R12)(CX*8)

	ADVANCE
	INCQ CX
	CMPQ CX, (chunk_flows+8)(R8)
	JLT  loop

	SUBQ changes_base+56(FP), R15
	SHRQ $3, R15
	MOVQ R15, ret+80(FP)
	RET

// choiceShifts moves each number's choice to its sign.
DATA choiceShifts<>+0(SB)/4, $7
DATA choiceShifts<>+4(SB)/4, $6
DATA choiceShifts<>+8(SB)/4, $5
DATA choiceShifts<>+12(SB)/4, $4
GLOBL choiceShifts<>(SB), RODATA|NOPTR, $16

// func restoreAVX2(states []flowState, c *chunk, changes []uint64) int
TEXT ·restoreAVX2(SB), NOSPLIT, $0-64
	MOVQ states_base+0(FP), R9
	MOVQ c+24(FP), R8
	MOVQ changes_base+32(FP), R15
	START
	VMOVDQU choiceShifts<>(SB), X13
	MOVQ    $((1<<const_choicesShift)-1), AX
	VMOVQ   AX, X12

loop:
	LOAD_RECORD

	// The numbers.
	VPSLLD    $31, X0, X5
	VPSRAD    $31, X5, X5
	VPSRLD    $1, X0, X0
	VPXOR     X5, X0, X0
	VPADDD    X2, X0, X0
	VPSHUFD   $0x55, X3, X5
	VPSLLVD   X13, X5, X5
	VBLENDVPS X5, X1, X0, X0
	VMOVQ     X0, (R10)(CX*8)
	VMOVHPS   X0, (R11)(CX*8)

	// The form.
	MOVL    flowState_form(DI), BX
	MOVBLZX 7(R12)(CX*8), AX
	ANDL    $const_formChanged, AX
	CMOVLNE (R15), BX
	SHRL    $1, AX
	ADDQ    AX, R15
	MOVL    BX, flowState_form(DI)
	MOVL    BX, (R13)(CX*4)

	// The sizes.
	VPAND    X12, X3, X3
	REPLACED
	VPSLLW   $15, X3, X5
	VPSRAW   $15, X5, X5
	VPSRLW   $1, X3, X3
	VPXOR    X5, X3, X3
	VPADDW   X4, X3, X3
	VPBLENDW $STEPPED, X3, X6, X3
	VMOVQ    X3, (R12)(CX*8)
	VMOVQ    X3, AX

	ADVANCE
	INCQ CX
	CMPQ CX, (chunk_flows+8)(R8)
	JLT  loop

	SUBQ changes_base+32(FP), R15
	SHRQ $3, R15
	MOVQ R15, ret+56(FP)
	RET
