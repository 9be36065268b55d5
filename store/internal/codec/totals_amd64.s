//go:build !purego

#include "textflag.h"
#include "go_asm.h"

// A counter's four sums are one vector. toBytes takes the frame's length there from the
// record's first 16 bytes, and toMaxima the latency and the queue depth from the next 16.
DATA toBytes<>+0(SB)/8, $0x8080060780808080
DATA toBytes<>+8(SB)/8, $0x8080808080808080
GLOBL toBytes<>(SB), RODATA|NOPTR, $16

DATA toMaxima<>+0(SB)/8, $0x8080808080808080
DATA toMaxima<>+8(SB)/8, $0x80090a0b04050607
GLOBL toMaxima<>(SB), RODATA|NOPTR, $16

// func countAVX2(t *tally, records []byte, run *Run) int
TEXT ·countAVX2(SB), NOSPLIT, $0-48
	MOVQ    t+0(FP), DI
	MOVQ    records_base+8(FP), SI
	MOVQ    records_len+16(FP), CX
	ADDQ    SI, CX
	MOVQ    run+32(FP), AX
	MOVQ    Run_Wall(AX), R8
	MOVQ    Run_Clock(AX), R9
	MOVWQZX Run_Switch(AX), R10
	SHLQ    $const_portSwitchShift, R10
	MOVQ    $const_portInUse, AX
	ORQ     AX, R10
	MOVQ    tally_from(DI), R11
	MOVQ    tally_to(DI), R12
	MOVQ    $const_golden, R13
	VMOVDQU toBytes<>(SB), X13
	VMOVDQU toMaxima<>(SB), X14
	MOVL    $1, AX
	VMOVD   AX, X15

loop:
	// The packed port in AX, and its counter at BX.
	MOVBEL  const_offOutPort(SI), AX
	SHRL    $16, AX
	MOVBEL  const_offInPort(SI), BX
	SHRL    $16, BX
	ORL     $(1<<const_portTapOnlyShift), BX
	CMPL    AX, $const_noPort
	CMOVLEQ BX, AX
	MOVBLZX const_offFlags(SI), BX
	ANDL    $const_kindMask, BX
	SHLL    $const_portKindShift, BX
	ORQ     R10, AX
	ORQ     BX, AX
	MOVQ    AX, BX
	IMULQ   R13, BX
	SHRQ    $(64-const_counterBits), BX
	SHLQ    $5, BX
	LEAQ    tally_counters(DI)(BX*1), BX
	CMPQ    AX, counter_port(BX)
	JNE     done

	// The wall time.
	MOVBEQ  const_offInPort(SI), AX
	SUBQ    R9, AX
	SHLQ    $16, AX
	SARQ    $16, AX
	ADDQ    R8, AX
	MOVQ    AX, DX
	SUBQ    counter_start(BX), DX
	CMPQ    DX, $const_oneSecond
	JCC     done
	CMPQ    AX, R11
	CMOVQLT AX, R11
	CMPQ    AX, R12
	CMOVQGT AX, R12

	VMOVDQU (SI), X0
	VPSHUFB X13, X0, X0
	VPOR    X15, X0, X0
	VMOVDQU 16(SI), X1
	VPSHUFB X14, X1, X1
	VPADDD  counter_packets(BX), X0, X0
	VPMAXUD X1, X0, X0
	VMOVDQU X0, counter_packets(BX)

	ADDQ $const_recordSize, SI
	CMPQ SI, CX
	JCS  loop

done:
	MOVQ R11, tally_from(DI)
	MOVQ R12, tally_to(DI)
	SUBQ records_base+8(FP), SI
	SHRQ $7, SI
	MOVQ SI, ret+40(FP)
	RET
