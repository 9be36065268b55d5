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

#define STREAM(offset) \
	MOVOU  offset(SI), X0 \
	MOVOU  offset(DX), X1 \
	PXOR   X1, X0         \
	MOVNTO X0, offset(DI)

// func StreamXOR(dst, src []byte, mask *[128]byte)
TEXT ·StreamXOR(SB), NOSPLIT, $0-56
	MOVQ dst_base+0(FP), DI
	MOVQ src_base+24(FP), SI
	MOVQ src_len+32(FP), CX
	MOVQ mask+48(FP), DX
	SHRQ $7, CX
	JEQ  done

record:
	STREAM(0)
	STREAM(16)
	STREAM(32)
	STREAM(48)
	STREAM(64)
	STREAM(80)
	STREAM(96)
	STREAM(112)
	ADDQ $128, SI
	ADDQ $128, DI
	DECQ CX
	JNE  record
	SFENCE

done:
	RET

// func PrefetchRange(b []byte)
TEXT ·PrefetchRange(SB), NOSPLIT, $0-24
	MOVQ b_base+0(FP), SI
	MOVQ b_len+8(FP), CX

line:
	PREFETCHT1 (SI)
	ADDQ       $64, SI
	SUBQ       $64, CX
	JGT        line
	RET
