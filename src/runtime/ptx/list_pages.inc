// Generated from templates/cache/list_pages.cu by tests/cache/page_kernels_test.cpp.
R"ptx(.version 8.0
.target sm_80
.address_size 64

	// .globl	list_pages

.visible .entry list_pages(
	.param .align 8 .b8 list_pages_param_0[56]
)
.maxntid 128, 1, 1
{
	.reg .pred 	%p<14>;
	.reg .b32 	%r<88>;
	.reg .b64 	%rd<60>;


	mov.b64 	%rd20, list_pages_param_0;
	mov.u64 	%rd1, %rd20;
	mov.u32 	%r36, %ctaid.x;
	shl.b32 	%r1, %r36, 10;
	ld.param.u32 	%r2, [list_pages_param_0+44];
	sub.s32 	%r37, %r2, %r1;
	min.s32 	%r38, %r37, 1024;
	mov.u32 	%r82, %tid.x;
	setp.ge.s32 	%p1, %r82, %r38;
	@%p1 bra 	$L__BB0_20;

	ld.param.u64 	%rd2, [%rd1+8];
	ld.param.u64 	%rd3, [%rd1+32];
	ld.param.u64 	%rd4, [%rd1];
	ld.param.v2.u32 	{%r40, %r41}, [%rd1+48];
	ld.param.u32 	%r5, [%rd1+40];
	setp.gt.s32 	%p2, %r5, 1;
	ld.param.u64 	%rd5, [%rd1+24];
	ld.param.u64 	%rd6, [%rd1+16];
	@%p2 bra 	$L__BB0_9;
	bra.uni 	$L__BB0_2;

$L__BB0_9:
	mov.u32 	%r86, 0;

$L__BB0_10:
	.pragma "nounroll";
	add.s32 	%r22, %r82, %r1;
	cvt.s64.s32 	%rd59, %r86;
	cvta.to.global.u64 	%rd33, %rd2;
	mul.wide.s32 	%rd34, %r86, 4;
	add.s64 	%rd35, %rd33, %rd34;
	ld.global.u32 	%r62, [%rd35+4];
	setp.lt.s32 	%p7, %r22, %r62;
	@%p7 bra 	$L__BB0_14;

	mov.u32 	%r86, 0;
	mov.u32 	%r84, %r5;

$L__BB0_12:
	add.s32 	%r64, %r84, %r86;
	shr.u32 	%r65, %r64, 31;
	add.s32 	%r66, %r64, %r65;
	shr.s32 	%r67, %r66, 1;
	mul.wide.s32 	%rd36, %r67, 4;
	add.s64 	%rd37, %rd33, %rd36;
	ld.global.u32 	%r68, [%rd37];
	setp.le.s32 	%p8, %r68, %r22;
	selp.b32 	%r86, %r67, %r86, %p8;
	selp.b32 	%r84, %r84, %r67, %p8;
	sub.s32 	%r69, %r84, %r86;
	setp.gt.s32 	%p9, %r69, 1;
	@%p9 bra 	$L__BB0_12;

	cvt.s64.s32 	%rd59, %r86;

$L__BB0_14:
	cvta.to.global.u64 	%rd38, %rd4;
	shl.b64 	%rd39, %rd59, 4;
	add.s64 	%rd18, %rd38, %rd39;
	ld.global.u32 	%r28, [%rd18];
	ld.global.u32 	%r29, [%rd18+4];
	ld.global.u32 	%r30, [%rd18+8];
	shl.b64 	%rd41, %rd59, 2;
	add.s64 	%rd42, %rd33, %rd41;
	ld.global.u32 	%r70, [%rd42];
	sub.s32 	%r31, %r22, %r70;
	setp.gt.s32 	%p10, %r41, %r31;
	@%p10 bra 	$L__BB0_16;

	ld.global.u32 	%r72, [%rd18+12];
	setp.gt.s32 	%p11, %r72, %r31;
	mov.u32 	%r87, -1;
	@%p11 bra 	$L__BB0_19;

$L__BB0_16:
	mul.lo.s32 	%r73, %r40, %r28;
	cvt.s64.s32 	%rd43, %r73;
	cvt.s64.s32 	%rd44, %r31;
	add.s64 	%rd45, %rd43, %rd44;
	cvta.to.global.u64 	%rd46, %rd5;
	shl.b64 	%rd47, %rd45, 2;
	add.s64 	%rd19, %rd46, %rd47;
	setp.lt.s32 	%p12, %r31, %r29;
	@%p12 bra 	$L__BB0_18;
	bra.uni 	$L__BB0_17;

$L__BB0_18:
	ld.global.u32 	%r87, [%rd19];
	bra.uni 	$L__BB0_19;

$L__BB0_17:
	sub.s32 	%r74, %r31, %r29;
	cvt.s64.s32 	%rd48, %r74;
	cvt.s64.s32 	%rd49, %r30;
	add.s64 	%rd50, %rd48, %rd49;
	cvta.to.global.u64 	%rd51, %rd6;
	shl.b64 	%rd52, %rd50, 2;
	add.s64 	%rd53, %rd51, %rd52;
	ld.global.u32 	%r87, [%rd53];
	st.global.u32 	[%rd19], %r87;

$L__BB0_19:
	cvta.to.global.u64 	%rd54, %rd3;
	mul.wide.s32 	%rd55, %r22, 4;
	add.s64 	%rd56, %rd54, %rd55;
	st.global.u32 	[%rd56], %r87;
	add.s32 	%r82, %r82, 128;
	setp.lt.s32 	%p13, %r82, %r38;
	@%p13 bra 	$L__BB0_10;
	bra.uni 	$L__BB0_20;

$L__BB0_2:
	mov.u32 	%r80, %tid.x;
	add.s32 	%r42, %r80, %r1;
	cvta.to.global.u64 	%rd21, %rd3;
	mul.wide.s32 	%rd22, %r42, 4;
	add.s64 	%rd58, %rd21, %rd22;
	cvta.to.global.u64 	%rd57, %rd5;

$L__BB0_3:
	.pragma "nounroll";
	cvta.to.global.u64 	%rd23, %rd4;
	ld.global.u32 	%r8, [%rd23];
	ld.global.u32 	%r9, [%rd23+4];
	ld.global.u32 	%r10, [%rd23+8];
	cvta.to.global.u64 	%rd24, %rd2;
	ld.global.u32 	%r11, [%rd24];
	neg.s32 	%r12, %r11;
	add.s32 	%r13, %r1, %r80;
	sub.s32 	%r14, %r13, %r11;
	setp.gt.s32 	%p3, %r41, %r14;
	@%p3 bra 	$L__BB0_5;

	ld.global.u32 	%r46, [%rd23+12];
	setp.gt.s32 	%p4, %r46, %r14;
	mov.u32 	%r81, -1;
	@%p4 bra 	$L__BB0_8;

$L__BB0_5:
	mov.u32 	%r49, %tid.x;
	add.s32 	%r50, %r49, %r1;
	mad.lo.s32 	%r51, %r40, %r8, %r50;
	sub.s32 	%r52, %r51, %r11;
	mul.wide.s32 	%rd26, %r52, 4;
	add.s64 	%rd11, %rd57, %rd26;
	setp.lt.s32 	%p5, %r14, %r9;
	@%p5 bra 	$L__BB0_7;
	bra.uni 	$L__BB0_6;

$L__BB0_7:
	ld.global.u32 	%r81, [%rd11];
	bra.uni 	$L__BB0_8;

$L__BB0_6:
	mad.lo.s32 	%r53, %r9, -1, %r13;
	add.s32 	%r54, %r53, %r12;
	cvt.s64.s32 	%rd27, %r54;
	cvt.s64.s32 	%rd28, %r10;
	add.s64 	%rd29, %rd27, %rd28;
	cvta.to.global.u64 	%rd30, %rd6;
	shl.b64 	%rd31, %rd29, 2;
	add.s64 	%rd32, %rd30, %rd31;
	ld.global.u32 	%r81, [%rd32];
	st.global.u32 	[%rd11], %r81;

$L__BB0_8:
	st.global.u32 	[%rd58], %r81;
	add.s64 	%rd58, %rd58, 512;
	add.s64 	%rd57, %rd57, 512;
	add.s32 	%r80, %r80, 128;
	setp.lt.s32 	%p6, %r80, %r38;
	@%p6 bra 	$L__BB0_3;

$L__BB0_20:
	ret;

}
)ptx"
