"""`f2wse explain`: what went where and why, and what each region would cost."""
