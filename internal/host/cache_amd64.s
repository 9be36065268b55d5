//go:build !purego

#include "textflag.h"

// func Prefetch(frames [][]byte)
TEXT ·Prefetch(SB), NOSPLIT, $0-24
	MOVQ  frames_base+0(FP), SI
	MOVQ  frames_len+8(FP), CX
	TESTQ CX, CX
	JEQ   done

frame:
	MOVQ       (SI), AX
	PREFETCHT0 0(AX)
	PREFETCHT0 64(AX)
	PREFETCHT0 128(AX)
	PREFETCHT0 192(AX)
	ADDQ       $24, SI
	DECQ       CX
	JNE        frame

done:
	RET

// func StreamCopy(dst, src []byte)
TEXT ·StreamCopy(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ src_base+24(FP), SI
	MOVQ src_len+32(FP), CX
	SHRQ $6, CX
	JEQ  done

line:
	MOVOU  0(SI), X0
	MOVOU  16(SI), X1
	MOVOU  32(SI), X2
	MOVOU  48(SI), X3
	MOVNTO X0, 0(DI)
	MOVNTO X1, 16(DI)
	MOVNTO X2, 32(DI)
	MOVNTO X3, 48(DI)
	ADDQ   $64, SI
	ADDQ   $64, DI
	DECQ   CX
	JNE    line
	SFENCE

done:
	RET
