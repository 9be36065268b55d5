//go:build !purego

#include "textflag.h"
#include "go_asm.h"

// Both directions work on 32 words at a time, as eight vectors. The low lanes hold
// words 0 to 15, and the high lanes words 16 to 31.

// pairs interleaves the bytes of a lane's two words.
DATA pairs<>+0(SB)/8, $0x0b030a0209010800
DATA pairs<>+8(SB)/8, $0x0f070e060d050c04
GLOBL pairs<>(SB), RODATA|NOPTR, $16

// unpairs is its reverse.
DATA unpairs<>+0(SB)/8, $0x0e0c0a0806040200
DATA unpairs<>+8(SB)/8, $0x0f0d0b0907050301
GLOBL unpairs<>(SB), RODATA|NOPTR, $16

// TRANSPOSE turns the rows Y0 to Y7, of eight 16-bit cells in each lane, into the columns Y8 to Y15.
#define TRANSPOSE \
	VPUNPCKLWD  Y1, Y0, Y8;   \
	VPUNPCKHWD  Y1, Y0, Y9;   \
	VPUNPCKLWD  Y3, Y2, Y10;  \
	VPUNPCKHWD  Y3, Y2, Y11;  \
	VPUNPCKLWD  Y5, Y4, Y12;  \
	VPUNPCKHWD  Y5, Y4, Y13;  \
	VPUNPCKLWD  Y7, Y6, Y14;  \
	VPUNPCKHWD  Y7, Y6, Y15;  \
	VPUNPCKLDQ  Y10, Y8, Y0;  \
	VPUNPCKHDQ  Y10, Y8, Y1;  \
	VPUNPCKLDQ  Y11, Y9, Y2;  \
	VPUNPCKHDQ  Y11, Y9, Y3;  \
	VPUNPCKLDQ  Y14, Y12, Y4; \
	VPUNPCKHDQ  Y14, Y12, Y5; \
	VPUNPCKLDQ  Y15, Y13, Y6; \
	VPUNPCKHDQ  Y15, Y13, Y7; \
	VPUNPCKLQDQ Y4, Y0, Y8;   \
	VPUNPCKHQDQ Y4, Y0, Y9;   \
	VPUNPCKLQDQ Y5, Y1, Y10;  \
	VPUNPCKHQDQ Y5, Y1, Y11;  \
	VPUNPCKLQDQ Y6, Y2, Y12;  \
	VPUNPCKHQDQ Y6, Y2, Y13;  \
	VPUNPCKLQDQ Y7, Y3, Y14;  \
	VPUNPCKHQDQ Y7, Y3, Y15

// PLANE is the offset of plane k in planes.
#define PLANE(k) (planes_bytes+k*const_planeRoom)

// func unionAVX2(words []uint64) uint64
TEXT ·unionAVX2(SB), NOSPLIT, $0-32
	MOVQ  words_base+0(FP), SI
	MOVQ  words_len+8(FP), CX
	VPXOR Y0, Y0, Y0
	VPXOR Y1, Y1, Y1

loop:
	VPOR (SI), Y0, Y0
	VPOR 32(SI), Y1, Y1
	ADDQ $64, SI
	SUBQ $8, CX
	JNZ  loop

	VPOR         Y1, Y0, Y0
	VEXTRACTI128 $1, Y0, X1
	VPOR         X1, X0, X0
	VPSRLDQ      $8, X0, X1
	VPOR         X1, X0, X0
	VMOVQ        X0, ret+24(FP)
	VZEROUPPER
	RET

// LOAD_PAIRS loads words 2i and 2i+1 of each half, and interleaves their bytes.
#define LOAD_PAIRS(i, x, y) \
	VMOVDQU     (16*i)(SI), x;            \
	VINSERTI128 $1, (128+16*i)(SI), y, y; \
	VPSHUFB     Y8, y, y

// PACK8 appends the low eight bytes of x, as the low byte of AX chooses them, to plane k at DX.
#define PACK8(k, x) \
	MOVBLZX AX, BX;                        \
	VMOVQ   shuffles_pack(R8)(BX*8), X3;   \
	VPSHUFB X3, x, X3;                     \
	VMOVQ   X3, PLANE(k)(DI)(DX*1);        \
	POPCNTL BX, BX;                        \
	ADDQ    BX, DX;                        \
	SHRL    $8, AX

// SPLIT_PLANE appends the bytes of y that are not zero to plane k, and shifts their bit into the masks in Y0.
// Y0 has the bits inverted, and Y1 is zero.
#define SPLIT_PLANE(k, x, y, skip) \
	VPCMPEQB     Y1, y, Y2;                 \
	VPADDB       Y0, Y0, Y0;                \
	VPSUBB       Y2, Y0, Y0;                \
	BTL          $k, R10;                   \
	JCC          skip;                      \
	VPMOVMSKB    Y2, AX;                    \
	NOTL         AX;                        \
	MOVQ         (planes_used+8*k)(DI), DX; \
	PACK8(k, x);                            \
	VPSRLDQ      $8, x, X4;                 \
	PACK8(k, X4);                           \
	VEXTRACTI128 $1, y, X4;                 \
	PACK8(k, X4);                           \
	VPSRLDQ      $8, X4, X4;                \
	PACK8(k, X4);                           \
	MOVQ         DX, (planes_used+8*k)(DI); \
skip:

// func splitAVX2(p *planes, words []uint64, present uint64, s *shuffles)
TEXT ·splitAVX2(SB), NOSPLIT, $0-48
	MOVQ p+0(FP), DI
	MOVQ words_base+8(FP), SI
	MOVQ words_len+16(FP), CX
	MOVQ present+32(FP), R10
	MOVQ s+40(FP), R8
	LEAQ planes_masks(DI), R9

loop:
	VBROADCASTI128 pairs<>(SB), Y8
	LOAD_PAIRS(0, X0, Y0)
	LOAD_PAIRS(1, X1, Y1)
	LOAD_PAIRS(2, X2, Y2)
	LOAD_PAIRS(3, X3, Y3)
	LOAD_PAIRS(4, X4, Y4)
	LOAD_PAIRS(5, X5, Y5)
	LOAD_PAIRS(6, X6, Y6)
	LOAD_PAIRS(7, X7, Y7)
	TRANSPOSE

	VPXOR Y0, Y0, Y0
	VPXOR Y1, Y1, Y1
	SPLIT_PLANE(7, X15, Y15, after7)
	SPLIT_PLANE(6, X14, Y14, after6)
	SPLIT_PLANE(5, X13, Y13, after5)
	SPLIT_PLANE(4, X12, Y12, after4)
	SPLIT_PLANE(3, X11, Y11, after3)
	SPLIT_PLANE(2, X10, Y10, after2)
	SPLIT_PLANE(1, X9, Y9, after1)
	SPLIT_PLANE(0, X8, Y8, after0)
	VPCMPEQB Y1, Y1, Y1
	VPXOR    Y1, Y0, Y0
	VMOVDQU  Y0, (R9)

	ADDQ $32, R9
	ADDQ $256, SI
	SUBQ $32, CX
	JNZ  loop
	VZEROUPPER
	RET

// SPREAD8 takes the next bytes of plane k at DX into the low half of x, where the low byte of AX puts them.
#define SPREAD8(k, x) \
	MOVBLZX AX, BX;                         \
	VMOVQ   shuffles_spread(R8)(BX*8), X12; \
	VMOVQ   PLANE(k)(DI)(DX*1), x;          \
	VPSHUFB X12, x, x;                      \
	POPCNTL BX, BX;                         \
	ADDQ    BX, DX;                         \
	SHRL    $8, AX

// MERGE_PLANE fills y from plane k, by the top bits of the masks in Y8, and shifts the masks to the next plane.
#define MERGE_PLANE(k, x, y, skip) \
	VPMOVMSKB   Y8, AX;                    \
	VPADDB      Y8, Y8, Y8;                \
	VPXOR       y, y, y;                   \
	BTL         $k, R10;                   \
	JCC         skip;                      \
	MOVQ        (planes_used+8*k)(DI), DX; \
	SPREAD8(k, x);                         \
	SPREAD8(k, X9);                        \
	SPREAD8(k, X10);                       \
	SPREAD8(k, X11);                       \
	MOVQ        DX, (planes_used+8*k)(DI); \
	VPUNPCKLQDQ X9, x, x;                  \
	VPUNPCKLQDQ X11, X10, X10;             \
	VINSERTI128 $1, X10, y, y;             \
skip:

// STORE_PAIRS is the reverse of LOAD_PAIRS.
#define STORE_PAIRS(i, x, y) \
	VPSHUFB      Y0, y, y;      \
	VMOVDQU      x, (16*i)(SI); \
	VEXTRACTI128 $1, y, (128+16*i)(SI)

// func mergeAVX2(p *planes, words []uint64, present uint64, s *shuffles)
TEXT ·mergeAVX2(SB), NOSPLIT, $0-48
	MOVQ p+0(FP), DI
	MOVQ words_base+8(FP), SI
	MOVQ words_len+16(FP), CX
	MOVQ present+32(FP), R10
	MOVQ s+40(FP), R8
	LEAQ planes_masks(DI), R9

loop:
	VMOVDQU (R9), Y8
	MERGE_PLANE(7, X7, Y7, after7)
	MERGE_PLANE(6, X6, Y6, after6)
	MERGE_PLANE(5, X5, Y5, after5)
	MERGE_PLANE(4, X4, Y4, after4)
	MERGE_PLANE(3, X3, Y3, after3)
	MERGE_PLANE(2, X2, Y2, after2)
	MERGE_PLANE(1, X1, Y1, after1)
	MERGE_PLANE(0, X0, Y0, after0)

	TRANSPOSE
	VBROADCASTI128 unpairs<>(SB), Y0
	STORE_PAIRS(0, X8, Y8)
	STORE_PAIRS(1, X9, Y9)
	STORE_PAIRS(2, X10, Y10)
	STORE_PAIRS(3, X11, Y11)
	STORE_PAIRS(4, X12, Y12)
	STORE_PAIRS(5, X13, Y13)
	STORE_PAIRS(6, X14, Y14)
	STORE_PAIRS(7, X15, Y15)

	ADDQ $32, R9
	ADDQ $256, SI
	SUBQ $32, CX
	JNZ  loop
	VZEROUPPER
	RET
