#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Addresses get the names that binutils gives them, and never wrong ones.
# shellcheck source=selftests/names/binutils.sh
. "$PTB_ROOT/selftests/names/binutils.sh"

gcc -g -O2 -fPIE -pie -o subject "$sources/subject.c" || exit
subject=$work/subject
main=$(address_of subject main)

test_position_independent()
{
	agrees_with_nm "$subject"
}

test_fixed_address()
{
	gcc -O1 -no-pie -o fixed "$sources/subject.c"
	base=0 agrees_with_nm fixed
}

test_code_whose_address_differs_from_its_offset()
{
	gcc -O1 -shared -fPIC -Wl,--section-start=.text=0x345670 -o moved.so "$sources/subject.c"
	agrees_with_nm moved.so
}

test_debug_file_by_build_id()
{
	local id

	id=$(build_id "$subject")
	mkdir -p "store/.build-id/${id:0:2}"
	objcopy --only-keep-debug --compress-debug-sections "$subject" \
		"store/.build-id/${id:0:2}/${id:2}.debug"
	strip -o bare "$subject"
	agrees_with_nm bare "$subject" --search store
	names_in bare --search store --lines <<<"$main" | grep 'at subject.c:[1-9]'
}

test_debug_file_by_link()
{
	objcopy --only-keep-debug "$subject" bare.dbg
	objcopy --strip-all --add-gnu-debuglink=bare.dbg "$subject" bare
	agrees_with_nm bare "$subject"

	gcc -g -O0 -o other "$sources/subject.c"
	objcopy --only-keep-debug other bare.dbg
	names_in bare <<<"$main" | grep -x 'bare+0x[0-9a-f]*'
}

test_stripped_gives_file_and_offset()
{
	local address offset

	gcc -O1 -no-pie -o full "$sources/subject.c"
	strip -o bare full
	address=$(address_of full classify)
	offset=$(objdump -dF full | sed -n 's/^[0-9a-f]* <classify> (File Offset: \(.*\)):/\1/p')
	printf '%x\n' $((0x$address)) $((0x$address + 5)) 0x"$(address_of full main)" >places
	base=0 names_in bare <places | head -2 >actual
	same <(printf 'bare+0x%x\n' $((offset)) $((offset + 5))) actual
	# The unwind table still tells its functions apart.
	same actual <(names --symbol "bare+$offset" trace)
}

stubs_agree_with_objdump()
{
	objdump -d "$1" | sed -n 's/^\([0-9a-f]*\) <\([a-z_A-Z0-9]*@plt\)>:$/\1 \2/p' >stubs
	same <(sed "s/.* \(.*\)/\1+0x0 ($1)/" stubs) <(names_in "$1" <stubs)
}

test_plt_stubs()
{
	local flags

	for flags in -Wl,-z,lazy -Wl,-z,now '-fcf-protection -Wl,-z,ibtplt' \
		'-fcf-protection -Wl,-z,ibtplt,-z,now' -no-pie; do
		# shellcheck disable=SC2086
		gcc -O1 $flags -o program "$sources/subject.c"
		stubs_agree_with_objdump program
		grep -q qsort@plt stubs
	done
}

# objdump does not name these, but each call in main() has a relocation that does.
test_plt_stubs_of_lld()
{
	local flags

	for flags in -z,lazy -z,retpolineplt -z,retpolineplt,-z,now -z,force-ibt; do
		gcc -O1 -fuse-ld=lld -Wl,-q,$flags -o program "$sources/subject.c"
		objdump -dr program | awk '/R_X86_64_PLT32\t(qsort|printf|abort)/ {
			sub(/[-@].*/, "", $3); print to, $3 "@plt" } /call/ { to = $(NF - 1) }' >stubs
		same <(sed 's/.* \(.*\)/\1+0x0 (program)/' stubs) <(names_in program <stubs)
	done
}

test_plt_stubs_of_32_bit_code()
{
	local flags

	echo 'int one(void), two(void); int _start(void) { return one() + two(); }' >calls.c
	echo 'int one(void) { return 1; } int two(void) { return 2; }' >library.c
	gcc -m32 -nostdlib -shared -fPIC -o library.so library.c
	for flags in '-fPIE -pie' '-fno-PIE -no-pie' '-fPIE -pie -fcf-protection -Wl,-z,ibtplt'; do
		# shellcheck disable=SC2086
		gcc -m32 -nostdlib $flags -o program calls.c library.so
		stubs_agree_with_objdump program
	done
}

test_plt_stubs_of_indirect_functions()
{
	local flags

	cat >ifunc.c <<-END
		static int fast(void) { return 1; }
		static void *choose(void) { return fast; }
		int work(void) __attribute__((ifunc("choose")));
		int _start(void) { return work() + 1; }
	END
	for flags in -pie -static '-m32 -fPIE -pie'; do
		# shellcheck disable=SC2086
		gcc -nostdlib $flags -o program ifunc.c
		objdump -d --disassemble=_start program | awk '/call/ { to = $(NF - 1) } END { print to }' >places
		address_of program choose >>places
		same <(printf '%s+0x0 (program)\n' work@plt choose) <(names_in program <places)
	done
}

# origins_in FILE: "SYMBOL ORIGIN ITS-ADDRESS" for the addresses on standard input.
origins_in()
{
	{
		map_file "$1"
		visit
	} | forge >trace
	"$built/origins" trace
}

test_pieces_belong_to_their_function()
{
	local file name

	# Both files have a static work() with a cold part.
	for file in one two; do
		for name in work work.cold "only_$file.isra.0" "only_$file.isra.0.cold" \
			shared.part.3 $file.coldly; do
			printf '.type "%s", @function\n"%s": ret\n.size "%s", 1\n' "$name"{,,}
		done | cat <(echo ".file \"$file.c\"") - >$file.s
	done
	echo 'void shared(void) {}' >three.c
	gcc -shared -nostdlib -o library.so one.s two.s three.c
	nm -n library.so | awk '$2 ~ /[Tt]/ { sub(/^0*/, ""); print $1, $3 }' >places
	awk -v shared="$(awk '$2 == "shared" { print $1 }' places)" '
		$2 == "work" { work = $1 }
		$2 == "work.cold" { print $2, "work", work; next }
		$2 ~ /^only/ { print $2, substr($2, 1, 8), 0; next }
		$2 ~ /^shared/ { print $2, "shared", shared; next }
		{ print $2, $2, $1 }' places >expected
	same expected <(origins_in library.so <places)
}

# Makes a library with a one-byte function for each symbol.
library_of()
{
	local name

	for name; do
		printf '.type "%s", @function\n"%s": ret\n.size "%s", 1\n' "$name" "$name" "$name"
	done | gcc -x assembler -shared -nostdlib -o library.so -
	nm -n library.so | awk '$2 == "t" { print $1 }' >places
}

test_demangling()
{
	local symbols=(_ZN5shape6Circle4areaEv _ZNSt6vectorIiSaIiEE9push_backERKi _ZN1AixEi _ZN1AD2Ev)

	library_of "${symbols[@]}" _ZN1A3runEv.cold _ZN4core3fmt5write17h0123456789abcdefE \
		_RNvNtCs1234_7mycrate3foo3bar _Znot_mangled
	{
		c++filt -p "${symbols[@]}"
		printf '%s\n' A::run.cold core::fmt::write mycrate::foo::bar _Znot_mangled
	} | sed 's/$/+0x0 (library.so)/' >expected
	same expected <(names_in library.so <places)
	same <(sed -n 3p expected) <(names --symbol 'A::operator[]' trace)
	same <(sed -n 1p expected) <(names --symbol "${symbols[0]}" trace)
}

test_name_that_demangles_to_gigabytes()
{
	local bomb=_Z1fI1AIiE i

	for i in {1..9} {A..Z}; do
		bomb+=S0_IS${i}_S${i}_E
	done
	library_of "${bomb}Evv"
	same <(echo "${bomb}Evv+0x0 (library.so)") <(names_in library.so <places)
}

test_best_known_alias()
{
	cat >alias.c <<-END
		int __GI__IO_put(void) { return 1; }
		int _IO_put(void) __attribute__((alias("__GI__IO_put")));
		int put(void) __attribute__((weak, alias("__GI__IO_put")));
		int compare(void) { return 2; }
		int cmp(void) __attribute__((weak, alias("compare")));
	END
	gcc -shared -fPIC -o alias.so alias.c
	same <(echo 'put+0x0 (alias.so)') <(address_of alias.so put | names_in alias.so)
	same <(echo 'compare+0x0 (alias.so)') <(address_of alias.so cmp | names_in alias.so)
}

test_lines_and_inlined_frames()
{
	lines_agree_with_addr2line "$subject"
}

test_lines_from_clang()
{
	clang -gdwarf-4 -O2 -o program "$sources/subject.c"
	lines_agree_with_addr2line program
}

test_lines_from_split_dwarf()
{
	local version

	for version in 4 5; do
		gcc -gdwarf-$version -gsplit-dwarf -O2 -fPIE -c -o split.o "$sources/subject.c"
		gcc -pie -o program split.o
		lines_agree_with_addr2line program "$subject"
	done

	rm split.dwo
	mkfifo split.dwo
	names --lines trace 2>warnings | grep 'at subject.c' | lacks inlined
	[[ $(grep -c 'lacks inlined functions: split.dwo' warnings) == 1 ]]
}

test_choosing_source_files()
{
	cp "$sources/subject.c" gone.c
	echo 'int kept(void) { return 1; }' >kept.c
	gcc -g -o program gone.c kept.c
	rm gone.c
	{
		map_file program
		echo "chunk 0 0 7 7 $((base + 0x$(address_of program kept))) 0"
		echo "end $((base + 0x$(address_of program kept) + 1)) 0"
	} | forge >trace
	same <(echo "SF:$(realpath kept.c)") <(ptctl export lcov trace 2>warnings | grep ^SF)
	grep 'not on this machine: 1;' warnings
	same <(echo gone.c) <(ptctl export lcov --source='g*.c' trace | sed -n 's|^SF:.*/||p')
	refuses 'check the filters' ptctl export lcov --source=other.c trace
	rm kept.c
	refuses 'no source file is' ptctl export lcov trace
}

test_changed_build_id()
{
	cp "$subject" program
	names_in program <<<"$main" | grep -F 'main+0x0'
	gcc -O0 -o program "$sources/subject.c"
	names --lines trace 2>warnings | grep -x 'program+0x[0-9a-f]*'
	[[ $(grep -c 'program has changed since it ran' warnings) == 1 ]]

	mkdir old
	cp "$subject" old/program
	names --search old trace 2>warnings | grep -F 'main+0x0'
	[[ ! -s warnings ]]
}

# Imports and older recordings say nothing of such a file but its path.
test_file_with_nothing_to_check_it_by()
{
	gcc -O1 -Wl,--build-id=none -o program "$sources/subject.c"
	address_of program main | names_in program | grep -F main+0x0
	touch -d '1 minute ago' trace
	names trace 2>warnings | grep -x 'program+0x[0-9a-f]*'
	grep 'program has changed since it ran' warnings
	names --search . trace | grep -F main+0x0
}

test_file_that_is_elsewhere()
{
	local id

	id=$(build_id "$subject")
	{
		map_file "$subject" '/gone/program (deleted)'
		visit <<<"$main"
	} >script
	forge <script >trace
	names trace 2>warnings | lacks main
	grep 'no names for /gone/program.*No such file' warnings

	mkdir -p ".debug/.build-id/${id:0:2}/${id:2}" root/gone
	cp "$subject" ".debug/.build-id/${id:0:2}/${id:2}/elf"
	cp "$subject" root/gone/program
	HOME=$PWD names trace | grep -F main+0x0
	names --search root trace | grep -F main+0x0
	cat <(echo "blob 1 $id $subject") script | forge | names --lines - | grep 'main+0x0.*subject.c'
}

test_paths_that_are_no_files()
{
	local path

	mkfifo fifo
	echo text >text
	head -c 3000 "$subject" >short
	for path in "$PWD"/{fifo,text,short,.} /dev/null; do
		{
			echo "map 7 $base 0x10000 0 - $path"
			map_file "$subject" "$path" 8
			visit 7 <<<"$main"
			visit 8 <<<"$main"
		} | forge | names --lines - >actual
		[[ $(grep -c '+0x[0-9a-f]*$' actual) == 2 ]]
	done
}

test_maps_replace_what_they_overlap()
{
	printf '%s\n' 1000 2000 3000 >places
	{
		echo "map 7 $((base + 0x1000)) 0x3000 0x10000 - /none/old"
		visit <places
		echo "map 7 $((base + 0x2000)) 0x1000 0x500 - /none/new"
		visit <places
		visit 8 <<<1000
		echo 'thread 4 7 7 0 exec'
		visit <<<1000
	} | forge >trace
	printf '%s\n' old+0x1{0,1,2}000 old+0x10000 new+0x500 old+0x12000 '' '' >expected
	names trace | diff expected -
}

# enter_copy OFFSET: two calls of anonymous code over "moved", which returns from that offset.
enter_copy()
{
	local mover=$built/progs/mover at

	at=$((base + 0x$(address_of "$mover" moved)))
	forge <<-END | ptctl dump --show=calls - | sed 's/.* -> [0-9a-f]* //; s/+0x0 .*//' | xargs
		$(map_file "$mover")
		map 7 $at 4096 0 - //anon
		chunk 0 0 7 7 0 0
		begin 0 $((at - 32))
		call $((at - 16)) $at
		chunk 0 0 7 7 $at 0
		ret $((at + $1)) $((at - 11))
		call $((at - 8)) $at
	END
}

test_a_copy_has_no_names_until_a_branch_of_it_fits()
{
	equals '[anonymous] moved' "$(enter_copy 1)"
	equals '[anonymous] [anonymous]' "$(enter_copy 8)"
}

test_reused_pid_starts_afresh()
{
	{
		map_file "$subject"
		visit <<<"$main"
		echo 'thread 5 7 7 2 old'
		echo 'thread 3 7 7 0 new'
		visit <<<"$main"
	} | forge | names --symbol main - >actual
	same <(echo 'main+0x0 (subject)') actual
}

test_more_files_than_can_be_open()
{
	local i offset

	ulimit -n 700
	map_file "$subject" >map
	for i in {1..800}; do
		ln -s "$subject" "p$i"
		echo "$(cut -d' ' -f3-6 <map) $PWD/p$i"
	done | awk '{ print "map", NR, $0 }' >script
	for offset in 0 1; do
		for i in {1..800}; do
			echo "chunk 0 0 $i $i 0 0"
			echo "begin 0 $((base + 0x$main + offset))"
		done
	done >>script
	forge <script | names --lines - >actual
	[[ $(grep -c '^main+0x[01] (p[0-9]*) at subject.c' actual) == 1600 ]]
}

test_perf_map()
{
	printf '%s\n' '1000 100 replaced' '0x1000 0x20 LazyCompile:*run app.js:3' 'nonsense' \
		'2000 10 last' >clean
	printf '\xef\xbb\xbf%s' "$(sed 's/$/\r/' clean)" >saved
	printf '%s\n' 'LazyCompile:*run app.js:3+0x4 ([jit])' 'replaced+0x30 ([jit])' \
		'last+0xf ([jit])' '[anonymous]' >expected
	for list in clean saved; do
		{
			echo "blob 3 7 $list"
			echo 'map 7 0x1000 0x2000 0 -'
			printf '%s\n' 1004 1030 200f 2010 | visit 7 0
		} | forge | names - >actual
		same expected actual
	done
}

test_carried_kernel_symbols()
{
	printf '%s\n' 'ffffffff81000000 T _text' 'ffffffff81000000 T startup' \
		'ffffffff81000100 t helper' 'ffffffff81000100 T irq_end' 'ffffffff81000200 D data' \
		$'ffffffffc0000000 t probe\t[driver]' $'ffffffffc0100000 t bpf_prog_1f_count\t[bpf]' \
		>kallsyms
	{
		echo 'blob 2 - kallsyms'
		printf 'ffffffff%s\n' 81000004 810001ff 81000200 c0000010 c0100008 d0000000 | visit 7 0
	} | forge | names - >actual
	same - actual <<-END
		startup+0x4 ([kernel])
		helper+0xff ([kernel])
		[kernel]
		probe+0x10 ([driver])
		bpf_prog_1f_count+0x8 ([bpf])
		[kernel]
	END
}

test_another_boot_gives_no_kernel_names()
{
	visit 7 0 <<<ffffffff81200000 | header='0 2 0 0xffffffff81000001' forge >trace
	same <(echo '[kernel]') <(names trace 2>warnings)
	grep 'no names for the kernel' warnings
}

test_hostile_names_stay_text()
{
	local format name=$'a\e[2J"\\\r\xff\xe2\x80\xaeb'

	echo "1000 10 $name" >list
	{
		echo 'blob 3 7 list'
		echo "thread 2 7 7 0 $name"
		echo "map 7 0x2000 0x1000 0 - /none/$name"
		printf '%s\n' 1000 2000 | visit 7 0
	} | forge >trace
	for format in text perf json; do
		ptctl dump --format $format trace >output 2>warnings
		lacks '[^ -~]' output warnings
		[[ $(wc -l <output) == 2 ]]
	done
	python3 -c 'import json; print(json.loads(input())["to"]["symbol"])' <output >actual
	same <(printf '%s\n' 'a\x1b[2J"\\x0d\xff\xe2\x80\xaeb') actual
}

test_fuzzed_files()
{
	mkdir seeds
	gcc -Wl,-z,noseparate-code -o seeds/program "$sources/subject.c"
	echo 'int other(void); int f(void) { return other(); }' |
		gcc -x c -m32 -fPIC -shared -nostdlib -Wl,-z,noseparate-code -o seeds/library -
	printf '1000 T _ZN1A3runEv\t[m]\n1000 10 _RNvC1a1b\n' >seeds/list
	(cd seeds && "$built/progs/jit" dump a=0 b=1 '0>2')
	"$PTB_ROOT/selftests/fuzz" 10000 "$built/fuzz_image" -verbosity=0 seeds
}

run_tests
