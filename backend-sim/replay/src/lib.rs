//! Recordings and Accel-Sim traces as access models.
