// The commands that need no GPU, run as a user runs them.
#include <sys/wait.h>

#include "attnjit/planner.h"
#include "format1_bundle.h"
#include "runtime/cuda_device.h"
#include "support/files.h"
#include "support/formatted.h"
#include "support/refusal.h"
#include "support/scratch.h"

namespace attnjit::test {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view spec_text = R"({"heads": 4, "kv_heads": 2, "head_dim": 64, "page_size": 16})";

struct Result {
  int status = 0;
  std::string out;
  std::string err;
};

class Cli : public testing::Test {
 protected:
  Cli() {
    fs::create_directories(scratch / "work/model");
    write("spec.json", spec_text);
    write("model/config.json", R"({"model_type": "gpt_oss", "num_attention_heads": 8, "num_key_value_heads": 2})");
  }

  fs::path path(const std::string& name) const { return scratch / "work" / name; }
  void write(const std::string& name, std::string_view text) const { detail::write_file(path(name), text); }
  std::string read(const std::string& name) const { return detail::read_file(path(name), 1 << 26); }

  /// Runs a shell command in the test's folder, with attnjit on the PATH and a cache of its own.
  Result shell(const std::string& command) const {
    const fs::path build = fs::canonical("/proc/self/exe").parent_path().parent_path();
    const ScopedVariable search("PATH", formatted("{}:{}", build.string(), detail::environment("PATH")).c_str());
    const ScopedVariable cache("ATTNJIT_CACHE_DIR", (scratch / "cache").c_str()), work("WORK", path("").c_str());
    const int status = std::system(formatted("cd \"$WORK\" && ({}) >../out 2>../err </dev/null", command).c_str());
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read("../out"), read("../err")};
  }

  std::string output_of(const std::string& command) const {
    const Result result = shell(command);
    EXPECT_EQ(result.status, 0) << command << "\n" << result.err;
    return result.out;
  }

  void expect_failure(int status, const std::string& command, const std::string& message) const {
    const Result result = shell(command);
    EXPECT_EQ(result.status, status) << command;
    EXPECT_EQ(result.out, "") << command;
    EXPECT_TRUE(mentions(result.err, message)) << command;
  }

  ScratchFolder scratch;
};

TEST_F(Cli, SpecPrintsWhatItReadsBack) {
  const std::string printed = Spec::from_json(spec_text).to_json() + "\n";
  EXPECT_EQ(output_of("attnjit spec spec.json"), printed);
  EXPECT_EQ(output_of("attnjit spec spec.json | attnjit spec -"), printed);
  EXPECT_EQ(Spec::from_json(output_of("attnjit spec --page-size 010 spec.json")).page_size, 10);
}

TEST_F(Cli, SpecImportsAModel) {
  const Spec spec =
      Spec::from_json(output_of("attnjit spec model --layer 1 --tp 2 --page-size 32 --dtype half --kv-dtype fp8"));
  EXPECT_EQ(spec.heads, 4);
  EXPECT_EQ(spec.page_size, 32);
  EXPECT_EQ(spec.dtype, DType::f16);
  EXPECT_EQ(spec.kv_dtype, DType::fp8_e4m3);
  EXPECT_FALSE(spec.mask.window);

  const Result first = shell("attnjit spec model/config.json");
  EXPECT_EQ(Spec::from_json(first.out).mask.window, 128);
  EXPECT_TRUE(mentions(first.err, "layer 1 differs"));
  EXPECT_EQ(Spec::from_json(output_of(R"(echo '{"model_type": "deepseek_v3"}' | attnjit spec - --absorbed)")).head_dim,
            576);
}

TEST_F(Cli, BadInputExitsWith2AndLeavesNothing) {
  write("bad.json", R"({"heads": 4, "head_dim": 65})");
  write("hook.json", R"({"heads": 4, "head_dim": 64, "score_mod": "scor"})");
  write("cut.bundle", format1_bundle.substr(0, 100));
  for (const auto& [command, message] : std::initializer_list<std::pair<std::string, std::string>>{
           {"", "Usage"},
           {"frobnicate", "frobnicate"},
           {"spec", "FILE is required"},
           {"spec missing.json", "cannot read missing.json"},
           {"spec .", "config.json"},
           {"spec /dev/zero", "limit of 16777216 bytes"},
           {"spec bad.json", "bad.json: head_dim is 65"},
           {"spec spec.json --layer 0", "this is a spec"},
           {"spec spec.json --page-size 1.5", "not a whole number"},
           {"spec spec.json --dtype ''", "empty"},
           {"spec model --layer 36", "layers 0 to 35"},
           {"spec model --tp 3", "tensor_parallel is 3"},
           {"explain spec.json --arch sm_75", "sm_75"},
           {"explain spec.json --operation nothing", "nothing"},
           {"explain spec.json --tune STAGES", "NAME=VALUE"},
           {"explain spec.json --tune no.SUCH=1", "no.SUCH"},
           {"explain cut.bundle", "damaged"},
           {"emit bad.json -o new", "head_dim is 65"},
           {"emit spec.json -o new --kernel nothing", "--kernel is \"nothing\""},
           {"emit hook.json -o new --ptx", "score_mod:1:1: identifier \"scor\" is undefined"},
           {"compile hook.json -o new", "score_mod:1:1"},
           {"compile spec.json bad.json -o new", "bad.json"},
           {"compile spec.json -o new/a.bundle", "cannot be written"},
           {"compile spec.json --line-info", "--output"},
           {"compile model --absorbed -o new", "no latent attention"},
           {"cache", "subcommand"},
           {"cache prune --max-size lots", "--max-size is \"lots\""}}) {
    expect_failure(2, "attnjit " + command, message);
  }
  EXPECT_EQ(output_of("ls"), "bad.json\ncut.bundle\nhook.json\nmodel\nspec.json\n");
}

TEST_F(Cli, OtherFailuresExitWith1) {
  expect_failure(1, "ATTNJIT_NVRTC=. attnjit compile spec.json", "ATTNJIT_NVRTC is .");
  expect_failure(1, "attnjit spec spec.json >/dev/full", "stdout");
  expect_failure(1, "ulimit -f 20; attnjit emit spec.json -o new", "cannot write");
  EXPECT_FALSE(fs::exists(path("new")));
}

TEST_F(Cli, RunningOutOfMemoryIsSaidInWords) {
  expect_failure(1, "ulimit -v 1000000; attnjit run spec.json --emulate --requests 8x1x4000000", "out of memory");
}

TEST_F(Cli, AnOutputNeverReplacesAnInput) {
  write("in.safetensors", "tensors");
  write("merge.cu", spec_text);
  write("old.bundle", format1_bundle);
  output_of("ln -s spec.json soft && ln spec.json hard");
  const std::string before = output_of("cat spec.json model/config.json in.safetensors merge.cu old.bundle");
  for (const char* command :
       {"compile spec.json -o ./spec.json", "compile spec.json -o soft", "compile soft -o hard",
        "compile - -o spec.json <spec.json", "compile model -o model/config.json",
        "compile spec.json old.bundle -o old.bundle", "run spec.json --emulate -o spec.json",
        "run spec.json in.safetensors --emulate -o in.safetensors", "run spec.json --bundle old.bundle -o old.bundle",
        "emit merge.cu --operation merge -o ."}) {
    expect_failure(2, formatted("attnjit {}", command), "which is an input");
  }
  EXPECT_EQ(output_of("cat spec.json model/config.json in.safetensors merge.cu old.bundle"), before);
}

TEST_F(Cli, AnOutputIsWrittenThroughLinks) {
  write("model/real", "old");
  output_of("ln -s real model/near && ln -s model/near far && ln -s model/new dangling && ln -s loop loop");
  output_of("mkdir out && ln -s ../model/edited.cu out/merge.cu && attnjit emit spec.json --operation merge -o out");
  for (const char* link : {"far", "dangling"})
    output_of(formatted("attnjit compile spec.json --operation merge -o {}", link));
  for (const char* link : {"far", "model/near", "dangling", "out/merge.cu"})
    EXPECT_TRUE(fs::is_symlink(path(link))) << link;
  for (const char* file : {"model/real", "model/new"}) EXPECT_TRUE(Bundle::open(path(file)).current());
  EXPECT_TRUE(mentions(read("model/edited.cu"), "__global__"));
  EXPECT_NE(shell("attnjit compile spec.json --operation merge -o loop").status, 0);
  EXPECT_TRUE(fs::is_symlink(path("loop")));
}

TEST_F(Cli, ADashIsStandardOutput) {
  output_of("attnjit compile spec.json --operation merge -o file.bundle");
  EXPECT_EQ(output_of("attnjit compile spec.json --operation merge -o -"), read("file.bundle"));
  EXPECT_EQ(output_of("attnjit emit spec.json -o -"), output_of("attnjit emit spec.json"));
  const std::string run = "attnjit run spec.json --emulate --arch sm_80 --requests 1x1x1 -o ";
  output_of(run + "out.safetensors");
  EXPECT_EQ(output_of(run + "-"), read("out.safetensors"));
  EXPECT_FALSE(fs::exists(path("-")));
}

TEST_F(Cli, ADumpIsReplayedAndEmittedForItsOwnTarget) {
  const std::string run = "attnjit run spec.json --emulate --arch sm_80 --requests 2x1x20";
  const Result dumping = shell("HOME=$PWD ATTNJIT_DUMP='~/my dumps' ATTNJIT_CHECK=on ATTNJIT_LOG=calls " + run);
  ASSERT_EQ(dumping.status, 0) << dumping.err;
  for (const char* words :
       {"check on sm_80: {", "decode: compiled (", "call 0: 2 requests, q [2, 4, 64]", "/my dumps/call-0000-pid-"}) {
    EXPECT_TRUE(mentions(dumping.err, words));
  }
  const std::string replay = output_of("attnjit run 'my dumps'/* --emulate");
  for (const char* words : {"on emulated sm_80", "all 8 rows match", "all 8 dumped rows match", "the same bits"}) {
    EXPECT_TRUE(mentions(replay, words));
  }
  EXPECT_EQ(output_of("attnjit emit 'my dumps'/*"), output_of("attnjit emit spec.json --arch sm_80"));
  EXPECT_EQ(output_of("ATTNJIT_LOG=1 " + run + " 2>&1 | sed -n 's/.*attention on sm_80: //p' | attnjit spec -"),
            output_of("attnjit spec spec.json"));
  expect_failure(2, "attnjit run 'my dumps'", "name one, such as my dumps/call-0000");
  expect_failure(2, "cd 'my dumps'/* && attnjit run . --emulate -o call.safetensors", "which is an input");

  for (const char* off : {"", "0", " Off", "false", "no"}) {
    EXPECT_EQ(shell(formatted("ATTNJIT_DUMP='{0}' ATTNJIT_LOG='{0}' ATTNJIT_CHECK='{0}' {1}", off, run)).err, "");
  }
  EXPECT_EQ(output_of("ls"), "model\nmy dumps\nspec.json\n");
  output_of("ATTNJIT_DUMP=true " + run + " && ATTNJIT_DUMP=1 " + run);
  output_of("ATTNJIT_DUMP=1 ATTNJIT_DUMP_CALLS='1, 3-9' " + run);
  EXPECT_EQ(output_of("ls attnjit-dump | wc -l"), "2\n");
  expect_failure(1, "ATTNJIT_DUMP=spec.json/x " + run, "spec.json/x, which cannot be written");
  expect_failure(2, "ATTNJIT_DUMP=x ATTNJIT_DUMP_CALLS=9-3 " + run, "ATTNJIT_DUMP_CALLS is \"9-3\"");
  expect_failure(2, "ATTNJIT_DUMP='~nobody/x' " + run, "give the whole path");
  expect_failure(2, "ATTNJIT_LOG=loud " + run, "accepted: 0, 1 or calls");
}

TEST_F(Cli, EmitWritesExactlyWhatIsCompiled) {
  const Plan plan = Planner().plan(Spec::from_json(spec_text), Operation::attention, Arch::sm_80);
  output_of("ATTNJIT_NVRTC=. attnjit emit spec.json --arch sm_80 -o 'two words/out'");
  for (const Kernel& kernel : plan.kernels()) EXPECT_EQ(read("two words/out/" + kernel.name + ".cu"), kernel.source);
  const Kernel& last = plan.kernels().back();
  EXPECT_EQ(output_of("attnjit emit spec.json --arch sm_80 --kernel " + last.name), last.source);
  EXPECT_TRUE(mentions(output_of("attnjit emit spec.json --operation merge --arch sm_86 --ptx"), ".target sm_86"));
}

TEST_F(Cli, ExplainGivesReasonsResourcesAndCacheState) {
  const std::string command = "attnjit explain spec.json --operation merge";
  EXPECT_TRUE(mentions(output_of("ATTNJIT_NVRTC=. " + command), "Registers and spills are not known"));
  const std::string cold = output_of(command);
  EXPECT_TRUE(cold.starts_with("What merge computes:\n"));
  EXPECT_TRUE(mentions(cold, "registers"));
  EXPECT_TRUE(mentions(cold, "miss, compiled now"));
  EXPECT_TRUE(mentions(output_of(command), "  hit\n"));
}

TEST_F(Cli, CompileBuildsAllThatAModelNeeds) {
  const Result built = shell("attnjit compile model --page-size 16 --arch sm_90a -o model.bundle");
  ASSERT_EQ(built.status, 0) << built.err;
  EXPECT_TRUE(mentions(built.err, "[1/"));
  EXPECT_TRUE(mentions(built.out, "10 plans"));
  EXPECT_LT(fs::file_size(path("model.bundle")), 2U << 20);
  const std::string listing = output_of("attnjit explain model.bundle");
  for (const char* part : {"attention for sm_90a", "append for sm_90a", "\"window\": 128", "\"window\": null"}) {
    EXPECT_TRUE(mentions(listing, part));
  }
  EXPECT_TRUE(mentions(output_of("attnjit compile model.bundle -o again.bundle"), " 0 compiled"));
  EXPECT_TRUE(read("again.bundle") == read("model.bundle"));
}

TEST_F(Cli, AGpuRunsABundleWithNoNvrtc) {
  if (!detail::installed_arch()) GTEST_SKIP() << "there is no GPU";
  output_of("attnjit compile model --page-size 16 -o model.bundle && attnjit cache clear");
  const std::string run = "ATTNJIT_NVRTC=. attnjit run model --bundle model.bundle -v --page-size ";
  const Result result = shell(run + "16");
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_TRUE(mentions(result.err, "found in a bundle"));
  EXPECT_TRUE(mentions(shell(run + "32").err, "attnjit compile - --operation attention"));
}

TEST_F(Cli, CompileRenewsAnOldBundle) {
  write("old.bundle", format1_bundle);
  output_of("attnjit compile old.bundle -o new.bundle && attnjit compile --arch sm_86,sm_89 old.bundle -o two.bundle");
  const Bundle renewed = Bundle::open(path("new.bundle"));
  EXPECT_TRUE(renewed.current());
  EXPECT_EQ(renewed.items().at(0).spec, Bundle::open(path("old.bundle")).items().at(0).spec);
  EXPECT_EQ(renewed.items().at(0).arch, Arch::sm_80);
  EXPECT_EQ(Bundle::open(path("two.bundle")).items().at(1).arch, Arch::sm_89);
}

TEST_F(Cli, SixteenColdProcessesAgree) {
  output_of("for i in $(seq 16); do attnjit compile spec.json --operation merge -o $i.bundle & done; wait");
  for (int i = 1; i <= 16; ++i) EXPECT_TRUE(read(formatted("{}.bundle", i)) == read("1.bundle"));
  EXPECT_TRUE(mentions(output_of("attnjit cache verify"), "1 entry"));
}

TEST_F(Cli, CacheListsVerifiesPrunesAndClears) {
  EXPECT_TRUE(mentions(output_of("attnjit cache list"), "0 entries"));
  output_of("attnjit compile spec.json --operation merge --arch sm_80,sm_86,sm_89 && echo mine >../cache/notes");
  EXPECT_TRUE(mentions(output_of("attnjit cache list"), "-arch=sm_86"));
  output_of("for file in ../cache/*.kernel; do echo >>$file; break; done");
  const Result verified = shell("attnjit cache verify");
  EXPECT_EQ(verified.status, 1);
  EXPECT_TRUE(mentions(verified.out, "1 bad"));
  EXPECT_TRUE(mentions(output_of("attnjit cache prune"), "kept 2 entries"));
  EXPECT_TRUE(mentions(output_of("attnjit cache verify"), "0 bad"));
  EXPECT_TRUE(mentions(output_of("attnjit cache clear"), "removed 2 entries"));
  EXPECT_EQ(output_of("ls ../cache"), "notes\n");
}

}  // namespace
}  // namespace attnjit::test
