// attnjit_editor ROOT FOLDER writes what clangd needs to open the templates: for each, the constants of an example
// kernel that uses it, and a compile command.
#include <iostream>
#include <nlohmann/json.hpp>
#include <set>

#include "codegen/part.h"
#include "codegen/syntax.h"
#include "codegen/templates.h"
#include "plan/make_plan.h"
#include "plan/pages.h"
#include "support/files.h"
#include "support/formatted.h"

namespace attnjit::detail {
namespace {

namespace fs = std::filesystem;

struct Example {
  const char* spec;
  Operation operation = Operation::attention;
  Arch arch = Arch::sm_90a;
};

/// Between them they use every template. Each template belongs to the first that uses it.
std::vector<Recipe> example_recipes() {
  constexpr const char* llama =
      R"({"heads": 32, "kv_heads": 8, "head_dim": 128, "page_size": 16, "score_mod": "score", "mask_mod": "true"})";
  constexpr const char* latent =
      R"({"heads": 16, "kv_heads": 1, "head_dim": 576, "v_head_dim": 512, "shared_kv": true, "page_size": 64})";
  constexpr const char* indexed = R"({"heads": 8, "head_dim": 128, "select": {"count": 200}, "indexer": {"heads": 4}})";
  constexpr Example examples[] = {
      {llama},
      {R"({"heads": 8, "head_dim": 128, "page_size": 16, "kv_dtype": "int8"})", Operation::attention, Arch::sm_80},
      {llama, Operation::append},
      {llama, Operation::merge},
      {llama, Operation::check},
      {R"({"heads": 8, "head_dim": 128, "page_size": 1, "position_encoding": "alibi"})"},
      {R"({"heads": 8, "head_dim": 128, "page_size": 16, "dtype": "fp8_e4m3"})"},
      {R"({"heads": 8, "head_dim": 128, "page_size": 16, "kv_dtype": "nvfp4", "position_encoding": "rope"})"},
      {R"({"heads": 8, "head_dim": 128, "select": {"count": 4, "unit": 48}, "bias": "bf16"})"},
      {indexed},
      {R"({"heads": 8, "head_dim": 128, "kv_dtype": "int8", "kv_scales": {}})"},
      {indexed, Operation::select},
      {indexed, Operation::select, Arch::sm_80},
      {latent},
      {R"({"heads": 16, "kv_heads": 1, "head_dim": 512, "shared_kv": true, "dtype": "fp8_e4m3", "page_size": 64})"},
      {R"({"heads": 16, "kv_heads": 1, "head_dim": 512, "shared_kv": true, "kv_dtype": "int8", "kv_scales": {},
           "select": {"count": 200}})"},
      {latent, Operation::mla_append},
      {latent, Operation::mla_gather},
      {R"({"heads": 16, "head_dim": 192, "v_head_dim": 128})", Operation::mla_expand},
  };
  std::vector<Recipe> all;
  for (const Example& example : examples) {
    const auto recipes = make_recipes(Spec::from_json(example.spec).resolved(), example.operation, example.arch);
    all.insert(all.end(), recipes.begin(), recipes.end());
  }
  all.insert(all.end(), {list_pages_recipe(), move_rows_recipe()});
  return all;
}

/// The recipe's own constants. Branches that it rules out must parse too, so it borrows theirs from the others.
std::string constants_of(const Recipe& recipe, const std::vector<Part>& parts, const std::vector<Recipe>& others) {
  std::string code;
  for (const Part& part : parts) {
    for (const std::string& line : part.code) code += code_of(line) + '\n';
  }
  std::string text = "#include \"common/types.cuh\"\n";
  std::set<std::string> written;
  const auto write = [&](const Recipe& from, const auto& is_wanted) {
    for (const auto* constants : {&from.facts, &from.choices}) {
      for (const Constant& each : *constants) {
        if (is_wanted(each.name) && written.insert(each.name).second) text += each.declaration() + '\n';
      }
    }
  };
  const std::vector<std::string_view> words = words_of(code);
  write(recipe, [](const std::string&) { return true; });
  for (const Recipe& other : others) {
    write(other, [&](const std::string& name) {
      return std::ranges::count(words, name) > 0 && code.find(formatted(" {} = ", name)) == std::string::npos;
    });
  }
  return text;
}

/// Clang reads a template as C++ for the GPU, which needs no CUDA toolkit.
nlohmann::json command_for(const fs::path& root, const std::string& path, const fs::path& kernel) {
  // The renderer moves a branch's code into the scope around it, so no name may shadow another.
  std::vector<std::string> words{"clang++", "-xc++-header", "-std=c++17", "--target=nvptx64", "-Wshadow", "-Werror"};
  words.insert(words.end(), {"-I.", "-I", kernel, "-include", root / "tools/editor/cuda.cuh"});
  if (path != "common/types.cuh") words.insert(words.end(), {"-include", kernel / "constants.h"});
  words.push_back(path);
  return {{"directory", root / "templates"}, {"file", path}, {"arguments", words}};
}

void write_into(const fs::path& file, std::string_view text) {
  fs::create_directories(file.parent_path());
  write_file(file, text);
}

void write_examples(const fs::path& root, const fs::path& folder) {
  std::set<std::string, std::less<>> left;
  for (const Template& file : embedded_templates()) left.emplace(file.path);
  const std::vector<Recipe> recipes = example_recipes();
  nlohmann::json commands;
  for (std::size_t i = 0; i < recipes.size(); ++i) {
    const fs::path kernel = folder / formatted("{}-{}", i, recipes[i].launch.name);
    const std::vector<Part> parts = collect_parts(recipes[i]);
    write_into(kernel / "constants.h", constants_of(recipes[i], parts, recipes));
    for (const SourceFile& file : recipes[i].generated) write_into(kernel / file.path, "#pragma once\n" + file.text);
    for (const Part& part : parts) {
      if (left.erase(part.path) > 0) commands.push_back(command_for(root, part.path, kernel));
    }
  }
  for (const std::string& path : left) {
    std::cerr << "No example in " __FILE__ " uses templates/" << path << '\n';
  }
  write_into(folder / "compile_commands.json", commands.dump(2));
}

}  // namespace
}  // namespace attnjit::detail

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: attnjit_editor ROOT FOLDER");
  attnjit::detail::write_examples(argv[1], argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
