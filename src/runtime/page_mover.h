// Copies pages, and moves tokens, in all tensors of a PagedCache's storage at once.
#pragma once

#include <memory>

#include "runtime/page_moves.h"
#include "runtime/page_store.h"

namespace attnjit::detail {

class PageMover {
 public:
  PageMover(std::shared_ptr<Device> device, PageStores storage, int page_size);

  /// Each page counts as one row.
  void copy_pages(const Moves& copies, Stream stream) const;
  /// Refuses if `move_tokens` cannot work.
  void check_can_move_tokens() const;
  void move_tokens(const Moves& moves, Stream stream) const;

 private:
  /// The storage as pages of so many rows, on the device.
  struct Slices {
    std::shared_ptr<Slice> data;
    int count = 0;
    int rows = 0;
  };

  Slices upload_slices(int rows) const;
  void run(const Moves& all, const Slices& slices, Stream stream) const;

  std::shared_ptr<Device> device_;
  PageStores storage_;
  std::unique_ptr<Function> move_rows_;
  Slices pages_, tokens_;
  std::shared_ptr<RowMove> moves_;
  std::shared_ptr<int> chains_;
};

}  // namespace attnjit::detail
