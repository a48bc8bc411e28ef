// The templates in wgmma.cuh serve every shape.
