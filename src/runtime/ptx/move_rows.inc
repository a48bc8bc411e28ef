// Generated from templates/cache/move_rows.cu by tests/cache/page_kernels_test.cpp.
R"ptx(.version 8.0
.target sm_80
.address_size 64

	// .globl	move_rows

.visible .entry move_rows(
	.param .align 8 .b8 move_rows_param_0[32]
)
.maxntid 128, 1, 1
{
	.reg .pred 	%p<21>;
	.reg .b16 	%rs<2>;
	.reg .b32 	%r<45>;
	.reg .b64 	%rd<130>;


	mov.b64 	%rd43, move_rows_param_0;
	mov.u64 	%rd1, %rd43;
	ld.param.u64 	%rd44, [move_rows_param_0];
	cvta.to.global.u64 	%rd45, %rd44;
	ld.param.u32 	%r10, [move_rows_param_0+24];
	mov.u32 	%r11, %ctaid.x;
	div.u32 	%r12, %r11, %r10;
	mul.lo.s32 	%r13, %r12, %r10;
	sub.s32 	%r14, %r11, %r13;
	mul.wide.u32 	%rd46, %r14, 48;
	add.s64 	%rd47, %rd45, %rd46;
	ld.global.u64 	%rd2, [%rd47+8];
	ld.global.u64 	%rd3, [%rd47+16];
	ld.global.u64 	%rd4, [%rd47+24];
	ld.global.u64 	%rd5, [%rd47+32];
	ld.global.u32 	%r9, [%rd47+40];
	ld.global.u64 	%rd48, [%rd47];
	cvta.to.global.u64 	%rd6, %rd48;
	ld.param.u64 	%rd49, [move_rows_param_0+16];
	cvta.to.global.u64 	%rd50, %rd49;
	mul.wide.u32 	%rd51, %r12, 4;
	add.s64 	%rd52, %rd50, %rd51;
	ld.global.u32 	%r1, [%rd52];
	ld.global.u32 	%r2, [%rd52+4];
	setp.eq.s32 	%p1, %r9, 16;
	@%p1 bra 	$L__BB0_13;

	setp.ne.s32 	%p2, %r9, 4;
	@%p2 bra 	$L__BB0_24;

	mov.u32 	%r15, %tid.x;
	mul.wide.u32 	%rd53, %r15, 4;
	add.s64 	%rd120, %rd4, %rd53;
	setp.ge.s64 	%p3, %rd120, %rd5;
	@%p3 bra 	$L__BB0_35;

	setp.lt.s32 	%p4, %r1, %r2;
	@%p4 bra 	$L__BB0_6;
	bra.uni 	$L__BB0_5;

$L__BB0_6:
	ld.param.u32 	%r16, [%rd1+28];
	ld.param.u64 	%rd54, [%rd1+8];
	cvta.to.global.u64 	%rd10, %rd54;
	add.s32 	%r17, %r16, -1;
	cvt.s64.s32 	%rd11, %r17;
	cvt.u32.u64 	%r18, %rd3;

$L__BB0_7:
	.pragma "nounroll";
	or.b64  	%rd55, %rd120, %rd3;
	and.b64  	%rd56, %rd55, -4294967296;
	setp.eq.s64 	%p6, %rd56, 0;
	@%p6 bra 	$L__BB0_9;

	rem.s64 	%rd122, %rd120, %rd3;
	bra.uni 	$L__BB0_10;

$L__BB0_9:
	cvt.u32.u64 	%r19, %rd120;
	rem.u32 	%r20, %r19, %r18;
	cvt.u64.u32 	%rd122, %r20;

$L__BB0_10:
	sub.s64 	%rd57, %rd120, %rd122;
	mul.lo.s64 	%rd58, %rd57, %rd11;
	add.s64 	%rd16, %rd58, %rd120;
	mov.u32 	%r42, %r1;

$L__BB0_11:
	.pragma "nounroll";
	mul.wide.s32 	%rd59, %r42, 16;
	add.s64 	%rd60, %rd10, %rd59;
	ld.global.s32 	%rd61, [%rd60+8];
	mul.lo.s64 	%rd62, %rd2, %rd61;
	ld.global.s32 	%rd63, [%rd60+12];
	mul.lo.s64 	%rd64, %rd3, %rd63;
	add.s64 	%rd65, %rd62, %rd16;
	add.s64 	%rd66, %rd65, %rd64;
	add.s64 	%rd67, %rd6, %rd66;
	ld.global.s32 	%rd68, [%rd60];
	mul.lo.s64 	%rd69, %rd2, %rd68;
	ld.global.s32 	%rd70, [%rd60+4];
	mul.lo.s64 	%rd71, %rd3, %rd70;
	add.s64 	%rd72, %rd69, %rd16;
	add.s64 	%rd73, %rd72, %rd71;
	add.s64 	%rd74, %rd6, %rd73;
	ld.global.u32 	%r21, [%rd74];
	st.global.u32 	[%rd67], %r21;
	add.s32 	%r42, %r42, 1;
	setp.lt.s32 	%p7, %r42, %r2;
	@%p7 bra 	$L__BB0_11;

	add.s64 	%rd120, %rd120, 512;
	setp.lt.s64 	%p8, %rd120, %rd5;
	@%p8 bra 	$L__BB0_7;
	bra.uni 	$L__BB0_35;

$L__BB0_5:
	.pragma "nounroll";
	add.s64 	%rd120, %rd120, 512;
	setp.lt.s64 	%p5, %rd120, %rd5;
	@%p5 bra 	$L__BB0_5;
	bra.uni 	$L__BB0_35;

$L__BB0_13:
	mov.u32 	%r22, %tid.x;
	mul.wide.u32 	%rd75, %r22, 16;
	add.s64 	%rd123, %rd4, %rd75;
	setp.ge.s64 	%p9, %rd123, %rd5;
	@%p9 bra 	$L__BB0_35;

	setp.lt.s32 	%p10, %r1, %r2;
	@%p10 bra 	$L__BB0_17;
	bra.uni 	$L__BB0_16;

$L__BB0_17:
	ld.param.u32 	%r23, [%rd1+28];
	ld.param.u64 	%rd76, [%rd1+8];
	cvta.to.global.u64 	%rd21, %rd76;
	add.s32 	%r24, %r23, -1;
	cvt.s64.s32 	%rd22, %r24;
	cvt.u32.u64 	%r25, %rd3;

$L__BB0_18:
	.pragma "nounroll";
	or.b64  	%rd77, %rd123, %rd3;
	and.b64  	%rd78, %rd77, -4294967296;
	setp.eq.s64 	%p12, %rd78, 0;
	@%p12 bra 	$L__BB0_20;

	rem.s64 	%rd125, %rd123, %rd3;
	bra.uni 	$L__BB0_21;

$L__BB0_20:
	cvt.u32.u64 	%r26, %rd123;
	rem.u32 	%r27, %r26, %r25;
	cvt.u64.u32 	%rd125, %r27;

$L__BB0_21:
	sub.s64 	%rd79, %rd123, %rd125;
	mul.lo.s64 	%rd80, %rd79, %rd22;
	add.s64 	%rd27, %rd80, %rd123;
	mov.u32 	%r43, %r1;

$L__BB0_22:
	.pragma "nounroll";
	mul.wide.s32 	%rd81, %r43, 16;
	add.s64 	%rd82, %rd21, %rd81;
	ld.global.s32 	%rd83, [%rd82+8];
	mul.lo.s64 	%rd84, %rd2, %rd83;
	ld.global.s32 	%rd85, [%rd82+12];
	mul.lo.s64 	%rd86, %rd3, %rd85;
	add.s64 	%rd87, %rd84, %rd27;
	add.s64 	%rd88, %rd87, %rd86;
	add.s64 	%rd89, %rd6, %rd88;
	ld.global.s32 	%rd90, [%rd82];
	mul.lo.s64 	%rd91, %rd2, %rd90;
	ld.global.s32 	%rd92, [%rd82+4];
	mul.lo.s64 	%rd93, %rd3, %rd92;
	add.s64 	%rd94, %rd91, %rd27;
	add.s64 	%rd95, %rd94, %rd93;
	add.s64 	%rd96, %rd6, %rd95;
	ld.global.v4.u32 	{%r28, %r29, %r30, %r31}, [%rd96];
	st.global.v4.u32 	[%rd89], {%r28, %r29, %r30, %r31};
	add.s32 	%r43, %r43, 1;
	setp.lt.s32 	%p13, %r43, %r2;
	@%p13 bra 	$L__BB0_22;

	add.s64 	%rd123, %rd123, 2048;
	setp.lt.s64 	%p14, %rd123, %rd5;
	@%p14 bra 	$L__BB0_18;
	bra.uni 	$L__BB0_35;

$L__BB0_16:
	.pragma "nounroll";
	add.s64 	%rd123, %rd123, 2048;
	setp.lt.s64 	%p11, %rd123, %rd5;
	@%p11 bra 	$L__BB0_16;
	bra.uni 	$L__BB0_35;

$L__BB0_24:
	mov.u32 	%r36, %tid.x;
	cvt.u64.u32 	%rd97, %r36;
	add.s64 	%rd126, %rd4, %rd97;
	setp.ge.s64 	%p15, %rd126, %rd5;
	@%p15 bra 	$L__BB0_35;

	setp.lt.s32 	%p16, %r1, %r2;
	@%p16 bra 	$L__BB0_28;
	bra.uni 	$L__BB0_27;

$L__BB0_28:
	ld.param.u32 	%r37, [%rd1+28];
	ld.param.u64 	%rd98, [%rd1+8];
	cvta.to.global.u64 	%rd99, %rd98;
	mul.wide.s32 	%rd100, %r1, 16;
	add.s64 	%rd101, %rd99, %rd100;
	add.s64 	%rd32, %rd101, 8;
	add.s32 	%r38, %r37, -1;
	cvt.s64.s32 	%rd33, %r38;
	cvt.u32.u64 	%r39, %rd3;

$L__BB0_29:
	.pragma "nounroll";
	or.b64  	%rd102, %rd126, %rd3;
	and.b64  	%rd103, %rd102, -4294967296;
	setp.eq.s64 	%p18, %rd103, 0;
	@%p18 bra 	$L__BB0_31;

	rem.s64 	%rd128, %rd126, %rd3;
	bra.uni 	$L__BB0_32;

$L__BB0_31:
	cvt.u32.u64 	%r40, %rd126;
	rem.u32 	%r41, %r40, %r39;
	cvt.u64.u32 	%rd128, %r41;

$L__BB0_32:
	sub.s64 	%rd104, %rd126, %rd128;
	mul.lo.s64 	%rd105, %rd104, %rd33;
	add.s64 	%rd39, %rd105, %rd126;
	mov.u64 	%rd129, %rd32;
	mov.u32 	%r44, %r1;

$L__BB0_33:
	.pragma "nounroll";
	ld.global.s32 	%rd106, [%rd129];
	mul.lo.s64 	%rd107, %rd2, %rd106;
	ld.global.s32 	%rd108, [%rd129+4];
	mul.lo.s64 	%rd109, %rd3, %rd108;
	add.s64 	%rd110, %rd107, %rd39;
	add.s64 	%rd111, %rd110, %rd109;
	add.s64 	%rd112, %rd6, %rd111;
	ld.global.s32 	%rd113, [%rd129+-8];
	mul.lo.s64 	%rd114, %rd2, %rd113;
	ld.global.s32 	%rd115, [%rd129+-4];
	mul.lo.s64 	%rd116, %rd3, %rd115;
	add.s64 	%rd117, %rd114, %rd39;
	add.s64 	%rd118, %rd117, %rd116;
	add.s64 	%rd119, %rd6, %rd118;
	ld.global.u8 	%rs1, [%rd119];
	st.global.u8 	[%rd112], %rs1;
	add.s64 	%rd129, %rd129, 16;
	add.s32 	%r44, %r44, 1;
	setp.lt.s32 	%p19, %r44, %r2;
	@%p19 bra 	$L__BB0_33;

	add.s64 	%rd126, %rd126, 128;
	setp.lt.s64 	%p20, %rd126, %rd5;
	@%p20 bra 	$L__BB0_29;
	bra.uni 	$L__BB0_35;

$L__BB0_27:
	.pragma "nounroll";
	add.s64 	%rd126, %rd126, 128;
	setp.lt.s64 	%p17, %rd126, %rd5;
	@%p17 bra 	$L__BB0_27;

$L__BB0_35:
	ret;

}
)ptx"
