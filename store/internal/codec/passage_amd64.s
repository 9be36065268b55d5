//go:build !purego

#include "textflag.h"
#include "go_asm.h"

// In this file SI is the record. A time is kept in the top 48 bits of a register, so that it wraps as the clock does.

// START loads a passageChunk at AX. R11 is the next number, and R12 the epoch.
// Of the passage at DI, R13 is the time and R14 the oddity.
#define START \
	MOVQ passageChunk_arrivals(AX), R8;      \
	MOVQ (passageChunk_arrivals+8)(AX), R15; \
	MOVQ passageChunk_delays(AX), R9;        \
	MOVQ passageChunk_oddities(AX), R10;     \
	MOVL passageChunk_first(AX), R11;        \
	MOVL passageChunk_epoch(AX), R12;        \
	MOVQ passage_time(DI), R13;              \
	SHLQ $16, R13;                           \
	MOVQ passage_oddity(DI), R14;            \
	XORL CX, CX

#define FINISH \
	SHRQ $16, R13;              \
	MOVQ R13, passage_time(DI); \
	MOVQ R14, passage_oddity(DI)

// func stripPassageAMD64(p *passage, records []byte, sums []uint32, c *passageChunk)
TEXT ·stripPassageAMD64(SB), NOSPLIT, $0-64
	MOVQ p+0(FP), DI
	MOVQ records_base+8(FP), SI
	MOVQ c+56(FP), AX
	START

loop:
	// The next chunk is fetched while this one is worked on.
	PREFETCHT0 (const_chunkRecords*const_recordSize)(SI)
	PREFETCHT0 (const_chunkRecords*const_recordSize+64)(SI)

	MOVBEQ const_offInPort(SI), AX
	SHLQ   $16, AX
	MOVQ   AX, BX
	SUBQ   R13, AX
	MOVQ   BX, R13
	CQO
	ADDQ   AX, AX
	SHLQ   $16, DX
	XORQ   DX, AX
	MOVQ   AX, (R8)(CX*8)

	MOVBLZX (const_offOutPort+1)(SI), BX
	MOVBEL  const_offLatency(SI), AX
	MOVL    passage_delays(DI)(BX*8), DX
	MOVL    AX, passage_delays(DI)(BX*8)
	SUBL    DX, AX
	CDQ
	ADDL    AX, AX
	XORL    DX, AX
	MOVL    AX, (R9)(CX*8)

	MOVBEL  const_offL4Words(SI), AX
	MOVL    (passage_delays+4)(DI)(BX*8), DX
	MOVL    AX, (passage_delays+4)(DI)(BX*8)
	SUBL    DX, AX
	MOVWLSX AX, AX
	CDQ
	ADDL    AX, AX
	XORL    DX, AX
	MOVL    AX, 4(R9)(CX*8)

	MOVBEL const_offNumber(SI), AX
	SUBL   R11, AX
	MOVQ   sums_base+32(FP), BX
	MOVL   (BX)(CX*4), BX
	XORL   R12, BX
	SHLQ   $32, BX
	ORQ    BX, AX
	XORQ   AX, R14
	MOVQ   R14, (R10)(CX*8)
	MOVQ   AX, R14

	ADDQ $const_recordSize, SI
	INCL R11
	INCQ CX
	CMPQ CX, R15
	JLT  loop
	FINISH
	RET

// UNZIGZAG works on AX, and uses DX.
#define UNZIGZAG \
	SHRQ $1, AX; \
	SBBQ DX, DX; \
	XORQ DX, AX

// func rebuildPassageAMD64(p *passage, records []byte, unit int64, c *passageChunk)
TEXT ·rebuildPassageAMD64(SB), NOSPLIT, $0-48
	MOVQ p+0(FP), DI
	MOVQ records_base+8(FP), SI
	MOVQ c+40(FP), AX
	START

loop:
	// The next chunk's place is fetched while this one is worked on.
	PREFETCHT0 (const_chunkRecords*const_recordSize)(SI)
	PREFETCHT0 (const_chunkRecords*const_recordSize+64)(SI)

	MOVQ    (R8)(CX*8), AX
	SHRQ    $const_timeShift, AX
	UNZIGZAG
	IMULQ   unit+32(FP), AX
	SHLQ    $16, AX
	ADDQ    AX, R13
	MOVQ    R13, AX
	BSWAPQ  AX
	MOVL    AX, (const_offInPort+2)(SI)
	SHRQ    $32, AX
	MOVW    AX, (const_offInPort+6)(SI)

	MOVBLZX (const_offOutPort+1)(SI), BX
	MOVL    (R9)(CX*8), AX
	UNZIGZAG
	ADDL    passage_delays(DI)(BX*8), AX
	MOVL    AX, passage_delays(DI)(BX*8)
	MOVBEL  AX, const_offLatency(SI)

	MOVWLZX 4(R9)(CX*8), AX
	UNZIGZAG
	ADDL    (passage_delays+4)(DI)(BX*8), AX
	MOVL    AX, (passage_delays+4)(DI)(BX*8)
	MOVBEW  AX, const_offQueueLow(SI)

	XORQ   (R10)(CX*8), R14
	LEAL   (R11)(R14*1), AX
	MOVBEL AX, const_offNumber(SI)
	MOVQ   R14, AX
	SHRQ   $32, AX
	XORL   R12, AX
	MOVL   AX, const_offSeal(SI)

	ADDQ $const_recordSize, SI
	INCL R11
	INCQ CX
	CMPQ CX, R15
	JLT  loop
	FINISH
	RET
