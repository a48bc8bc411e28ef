#pragma once

#include <numeric>
#include <vector>

namespace attnjit::detail {

/// Page ids, each of which is free once its last holder has dropped it.
class PagePool {
 public:
  explicit PagePool(int pages) : holders_(pages), free_(pages) { std::iota(free_.rbegin(), free_.rend(), 0); }

  int free_pages() const { return static_cast<int>(free_.size()); }
  int holders(int page) const { return holders_[page]; }

  /// There must be a free page.
  int take() {
    const int page = free_.back();
    free_.pop_back();
    holders_[page] = 1;
    return page;
  }

  void share(int page) { ++holders_[page]; }

  void drop(int page) {
    if (--holders_[page] == 0) free_.push_back(page);
  }

 private:
  std::vector<int> holders_;
  std::vector<int> free_;  ///< The last is handed out next.
};

}  // namespace attnjit::detail
