//go:build !purego

#include "textflag.h"
#include "go_asm.h"

#define TEMPLATE(field) (softQP_template+field)

// COMPARE adds to X0 how 16 bytes of the frame at AX differ from the template of the queue pair at DX.
#define COMPARE(offset) \
	MOVOU offset(AX), X1                           \
	MOVOU TEMPLATE(template_want+offset)(DX), X2   \
	MOVOU TEMPLATE(template_mask+offset)(DX), X3   \
	PXOR  X2, X1                                   \
	PAND  X3, X1                                   \
	POR   X1, X0

// func matchFrames(b *fastBatch, rc *Receiver, qps *[MaxQueuePairs]*softQP, frames [][]byte, end int, form roce.Form) int
TEXT ·matchFrames(SB), NOSPLIT, $0-72
	MOVQ    b+0(FP), R8
	MOVQ    rc+8(FP), R9
	MOVQ    qps+16(FP), R10
	MOVQ    frames_base+24(FP), SI
	MOVQ    end+48(FP), R11
	MOVBLZX form+56(FP), R13
	LEAQ    const_icrcSize(R11), R12
	LEAQ    fastBatch_packets(R8), DI
	PXOR    X4, X4
	XORL    BX, BX

frame:
	CMPQ BX, frames_len+32(FP)
	JEQ  done
	CMPQ 8(SI), R12
	JLT  done
	MOVQ (SI), AX

	// The low bits of the QP number choose the queue pair.
	MOVL   (4-const_backBTH)(AX)(R11*1), DX
	BSWAPL DX
	ANDL   $(const_MaxQueuePairs-1), DX
	MOVQ   (R10)(DX*8), DX
	TESTQ  DX, DX
	JEQ    done
	CMPQ   softQP_owner(DX), R9
	JNE    done
	CMPQ   TEMPLATE(template_end)(DX), R11
	JNE    done
	CMPB   TEMPLATE(template_form)(DX), R13
	JNE    done

	PXOR     X0, X0
	COMPARE(0)
	COMPARE(16)
	COMPARE(32)
	COMPARE(48)
	COMPARE(64)
	COMPARE(80)
	PCMPEQB  X4, X0
	PMOVMSKB X0, CX
	CMPL     CX, $0xffff
	JNE      done

	MOVQ DX, fastBatch_qps(R8)(BX*8)
	MOVQ R11, CX
	SUBQ TEMPLATE(template_start)(DX), CX
	ADDQ TEMPLATE(template_start)(DX), AX
	MOVQ AX, (DI)
	MOVQ CX, 8(DI)
	MOVQ CX, 16(DI)
	ADDQ $24, SI
	ADDQ $24, DI
	INCQ BX
	JMP  frame

done:
	MOVQ BX, ret+64(FP)
	RET

// MOVE stores past the cache, as a NIC does, so that no slot has to be fetched before it is written over.
// Such stores are complete after the next locked instruction, which is where Handle releases its lock.
#define MOVE(offset) \
	MOVOU  (offset-const_backRecord)(AX), X0 \
	MOVNTO X0, offset(DI)

// func writeRecords(b *fastBatch, i, n int) int
TEXT ·writeRecords(SB), NOSPLIT, $0-32
	MOVQ b+0(FP), R8
	MOVQ i+8(FP), BX
	MOVQ n+16(FP), R9

record:
	CMPQ BX, R9
	JGE  done

	// AX is the packet's ICRC, and DX its queue pair.
	LEAQ (BX)(BX*2), CX
	MOVQ fastBatch_packets(R8)(CX*8), AX
	ADDQ (fastBatch_packets+8)(R8)(CX*8), AX
	MOVQ fastBatch_qps(R8)(BX*8), DX

	MOVL    (AX), CX
	CMPL    CX, fastBatch_sums(R8)(BX*4)
	JNE     done
	MOVL    (-const_backPSN)(AX), CX
	BSWAPL  CX
	CMPL    CX, softQP_nextPSN(DX)
	JNE     done
	MOVBLZX softQP_awaiting(DX), SI
	ORQ     softQP_failure(DX), SI
	JNE     done
	MOVQ    (-const_backVA)(AX), DI
	BSWAPQ  DI
	SUBQ    softQP_va(DX), DI
	MOVQ    (softQP_region+8)(DX), SI
	SUBQ    $const_recordSize, SI
	CMPQ    DI, SI
	JHI     done
	ADDQ    softQP_region(DX), DI
	TESTQ   $15, DI // MOVE needs an aligned address
	JNE     done

	// At the start of a page, have the CPU look up the next one. A prefetch never faults.
	TESTQ      $4095, DI
	JNE        write
	PREFETCHT2 4096(DI)

write:
	MOVQ BX, fastBatch_writing(R8)
	MOVE(0)
	MOVE(16)
	MOVE(32)
	MOVE(48)
	MOVE(64)
	MOVE(80)
	MOVE(96)
	MOVE(112)

	INCL CX
	ANDL $0xffffff, CX
	MOVL CX, softQP_nextPSN(DX)
	INCL softQP_messages(DX)
	INCQ BX
	JMP  record

done:
	MOVQ BX, ret+24(FP)
	RET
